/* One job, with its nodes and runs; and the same job over time. */
#include <errno.h>

#include "lib/base/cleanup.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/site.h"
#include "model/run/run_row.h"
#include "reports/documents/job_document.h"
#include "reports/documents/job_page/report.h"
#include "reports/questions/silence.h"
#include "reports/questions/table.h"

extern const char jt_sql_find_job[], jt_sql_find_next_start[];
extern const char jt_sql_read_records[]; /* the very records that the job's figures were worked out from */

/* For a server's budget: the memory of a node, and of one step of time of a node's series. */
enum { NODE_BYTES = 2048, NODE_STEP_BYTES = 2048, NODE_STEPS_MAX = 32768 };
#define FEW_RUNS 128 /* more than a quick answer may have */

static int check_id(const json_t *parameters, struct jt_error *err)
{
    struct jt_job_id id;
    return jt_job_id_parse(jt_text_at(parameters, "id"), &id, err);
}

/* The zone is read only when it is needed, because portals ask for jobs more than for anything else. */
static int read_moment(const struct jt_query *q, int64_t *at, struct jt_error *err)
{
    const char *typed = jt_text_at(q->parameters, "at");
    *at = JT_UNKNOWN;
    if (!typed)
        return 0;
    g_autoptr(GTimeZone) zone = jt_site_zone(q->db, err);
    if (zone)
        *at = jt_moment_parse(typed, zone, err);
    return jt_known(*at) ? 0 : -1;
}

/* Returns the number of rows, or -1. */
static int64_t read_runs(const struct jt_query *q, const struct jt_job_id *id, const char *limit,
                         struct jt_runs *runs, struct jt_error *err)
{
    g_autoptr(jt_result) result =
        jt_db_query(q->db, jt_sql_find_job,
                    JT_PARAMS(q->viewer->user, q->viewer->accounts, id->text, id->raw ? "true" : "false",
                              jt_text_at(q->parameters, "cluster"), jt_text_at(q->parameters, "user"), limit));
    struct jt_run_row row = { 0 };
    int64_t rows = 0;
    for (; jt_result_next(result, jt_run_row_pieces, &row); rows++) {
        size_t place = runs->count;
        if (jt_runs_add_row(runs, &row, err) < 0)
            return -1;
        if (place < runs->count && jt_db_spend(q->db, runs->items[place].node_count * NODE_BYTES, err) < 0)
            return -1;
    }
    return jt_result_end(result, err) < 0 ? -1 : rows;
}

/* A server asks this without queueing. So it reads a few runs first, and its budget learns that an array is large
 * before the database has sorted and sent all of it. */
static json_t *answer_job(const struct jt_query *q, struct jt_error *err)
{
    struct jt_job_id id;
    int64_t at;
    if (read_moment(q, &at, err) < 0 || jt_job_id_parse(jt_text_at(q->parameters, "id"), &id, err) < 0)
        return NULL;
    const char *limit = jt_db_has_budget(q->db) ? G_STRINGIFY(FEW_RUNS) : NULL;
    jt_auto(jt_runs) runs = { 0 };
    int64_t rows = read_runs(q, &id, limit, &runs, err);
    if (limit && rows == FEW_RUNS) {
        jt_runs_free(&runs);
        rows = read_runs(q, &id, NULL, &runs, err);
    }
    if (rows < 0 || jt_note_silence(q, &runs, 1, err) < 0)
        return NULL;
    return jt_job_choose(&runs, &id, at, &q->settings->findings, q->lazy, err);
}

const struct jt_question jt_job_question = {
    .syntax = {
        .name = "jobtally job",
        .arguments = "ID",
        .summary = "Show one job's report.\n"
                   "ID is 123, 123_4 or 123+1. An array's id means the whole array, and raw:123 one task.",
        .examples = "  jobtally job 4711\n  jobtally job 4711_2 --cluster viper -o report.html\n",
        .options = { jt_job_options },
    },
    .argument = { "id" },
    .paths = { "/jobs/{id}", "/jobs/{cluster}/{id}" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Job",
    .web = { "/jobs/{cluster}/{id}" },
    .answer = answer_job,
    .check = check_id,
    .is_bare = true,
    .is_quick = true,
    .reads_runs = true,
    .page_with_samples = jt_job_page,
    .text = jt_job_text,
};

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
    json_auto_t *job = jt_ask_again(answer_job, *q, json_object(), err);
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
