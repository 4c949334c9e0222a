/* Compares a job key's rows in the tables job and earlier_run with those that its runs give. */
#include "accounting/read/audit/checks.h"
#include "lib/base/json.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/run/job_row.h"

struct comparison {
    const json_t *stored;
    size_t next;
    bool differs;
};

static void compare_next(void *context, const struct jt_job_row *right)
{
    struct comparison *comparison = context;
    const json_t *json = json_array_get(comparison->stored, comparison->next++);
    struct jt_job_row stored;
    struct jt_error unreadable;
    jt_fields_init(jt_job_row_fields, &stored);
    if (!json || jt_fields_from_json(jt_job_row_fields, &stored, json, &unreadable) < 0 ||
        jt_fields_compare(jt_job_row_fields, &stored, right) != 0)
        comparison->differs = true;
    jt_fields_free(jt_job_row_fields, &stored);
}

static bool agree(const json_t *stored, const struct jt_runs *runs, enum jt_job_rows table)
{
    struct comparison comparison = { stored };
    jt_job_rows_visit(runs, table, compare_next, &comparison);
    return !comparison.differs && comparison.next == json_array_size(stored);
}

void jt_audit_job_rows(struct jt_audit *audit, const json_t *key, const struct jt_runs *runs)
{
    const json_t *jobs = json_object_get(key, "jobs");
    const json_t *earlier_runs = json_object_get(key, "earlier_runs");
    if (agree(jobs, runs, JT_ROWS_OF_JOBS) && agree(earlier_runs, runs, JT_ROWS_OF_EARLIER_RUNS))
        return;
    const json_t *any_row = json_array_get(json_array_size(jobs) ? jobs : earlier_runs, 0);
    int64_t start = runs->count ? runs->items[0].record.started_at : jt_row_time(any_row, "listed_at");
    g_autofree char *day = g_strndup(jt_time_format(start).text, sizeof "YYYY-MM-DD" - 1);

    const char *cluster = jt_row_text(key, "cluster");
    json_t *wrong = json_object_get(audit->wrong_job_rows, cluster);
    if (!wrong) {
        wrong = json_pack("{ss ss ss ss}", "what", "rows of jobs", "cluster", cluster, "first", day, "last", day);
        json_object_set_new(audit->wrong_job_rows, cluster, wrong);
    }
    jt_json_tally(wrong, "count", 1);
    if (jt_text_compare(day, jt_row_text(wrong, "first")) < 0)
        json_object_set_new(wrong, "first", json_string(day));
    if (jt_text_compare(day, jt_row_text(wrong, "last")) > 0)
        json_object_set_new(wrong, "last", json_string(day));
}
