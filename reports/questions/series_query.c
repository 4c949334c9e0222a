/* One job over time, from its stored records. */
#include <errno.h>

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"
#include "reports/questions/query.h"
#include "reports/render/values.h"

extern const char jt_sql_read_records[]; /* the very records that the job's figures were worked out from */
extern const char jt_sql_find_next_start[];

static const struct jt_option options[] = {
    { "points", "N", "at most this many steps for each run (default: 180)" },
    { 0 },
};

static int read_stored(void *db, const char *cluster, const char *raw_id, const char *owner,
                       struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    PGresult *row = NULL;
    int result = jt_db_stream(db, jt_sql_read_records, JT_PARAMS(cluster, raw_id, owner), err);
    while (result == 0 && (result = jt_db_next_row(db, &row, err)) > 0)
        result = jt_sample_cache_add(cache, list, PQgetvalue(row, 0, 0), (size_t)PQgetlength(row, 0, 0), err);
    jt_db_end_stream(db, row);
    return result;
}

static int next_start(void *db, const char *cluster, const char *raw_id, int64_t after, int64_t *start,
                      struct jt_error *err)
{
    struct jt_short_text moment = jt_time_format(after);
    json_t *rows = jt_db_rows(db, jt_sql_find_next_start, JT_PARAMS(cluster, raw_id, moment.text), err);
    int result = rows ? 0 : -1;
    *start = jt_value_time(json_array_get(rows, 0));
    json_decref(rows);
    return result;
}

struct jt_samples jt_samples_stored(struct jt_db *db)
{
    return (struct jt_samples){ read_stored, db, .next_start = next_start };
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *asked = jt_text_at(q->parameters, "points");
    int64_t points = asked ? jt_parse_count(asked) : JT_SERIES_POINTS;
    if (points < 1 || points > JT_SERIES_POINTS_MAX) {
        jt_fail(err, EINVAL, "points must be a whole number from 1 to %d", JT_SERIES_POINTS_MAX);
        return NULL;
    }
    json_t *job = jt_job_query.answer(q, err);
    json_t *series = job ? jt_series_document(job, jt_samples_stored(q->db), (size_t)points, err) : NULL;
    json_decref(job);
    return series;
}

const struct jt_query jt_series_query = { { jt_job_options, options }, answer, jt_json_print };
