/* One job over time. */
#include <errno.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "reports/questions/table.h"

extern const char jt_sql_find_next_start[];
extern const char jt_sql_read_records[]; /* the very records that the job's figures were worked out from */

/* For a server's budget: the memory of one step of time of a node's series. */
enum { NODE_STEP_BYTES = 2048, NODE_STEPS_MAX = 32768 };

static int read_stored(void *db, const char *cluster, const char *raw_id, const char *owner,
                       struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err)
{
    static const struct jt_field fields[] = { { "bytes", JT_FIELD_BYTES }, { 0 } };
    const struct jt_limits *limits = jt_limits_of(*owner);
    g_autoptr(jt_result) result = jt_db_query(
        db, jt_sql_read_records,
        JT_PARAMS(cluster, raw_id, owner, JT_NUMBER_PARAM(limits->records), JT_NUMBER_PARAM(limits->bytes)));
    const struct jt_piece *pieces = JT_PIECES(fields);
    struct jt_bytes record;
    while (jt_result_next(result, pieces, &record))
        if (jt_sample_cache_add(cache, list, record.data, record.size, err) < 0)
            return -1;
    return jt_result_end(result, err);
}

static int next_start(void *db, const char *cluster, const char *raw_id, int64_t after, int64_t *start,
                      struct jt_error *err)
{
    struct jt_short_text moment = jt_time_format(after);
    json_auto_t *rows = jt_db_rows(db, jt_sql_find_next_start, JT_PARAMS(cluster, raw_id, moment.text), err);
    *start = jt_value_time(json_array_get(rows, 0));
    return rows ? 0 : -1;
}

static int fit_points(void *db, size_t nodes, size_t *points, struct jt_error *err)
{
    if (jt_db_has_budget(db) && nodes * *points > NODE_STEPS_MAX)
        *points = MAX(NODE_STEPS_MAX / nodes, 1);
    return jt_db_spend(db, nodes * *points * NODE_STEP_BYTES, err);
}

struct jt_samples jt_samples_stored(struct jt_db *db)
{
    return (struct jt_samples){ read_stored, db, .next_start = next_start, .fit_points = fit_points };
}

static json_t *answer_series(const struct jt_query *q, struct jt_error *err)
{
    const char *asked = jt_text_at(q->parameters, "points");
    int64_t points = asked ? jt_parse_count(asked) : JT_SERIES_POINTS;
    if (points < 1 || points > JT_SERIES_POINTS_MAX) {
        jt_fail(err, EINVAL, "points must be a whole number from 1 to %d", JT_SERIES_POINTS_MAX);
        return NULL;
    }
    json_auto_t *job = jt_ask_again(jt_job_question.answer, *q, json_object(), err);
    return job ? jt_series_document(job, jt_samples_stored(q->db), (size_t)points, err) : NULL;
}

static const struct jt_option series_options[] = {
    { "points", "N", "at most this many steps for each run (default: 180)" },
    { 0 },
};

const struct jt_question jt_series_question = {
    .syntax = { .summary = "Show a job over time.", .options = { jt_job_options, series_options } },
    .paths = { "/jobs/{cluster}/{id}/series" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Series",
    .answer = answer_series,
    .is_bare = true,
};
