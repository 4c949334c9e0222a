/* Compares a job key's rows in the tables job, earlier_run and unstarted with those that its records give. */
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

/* Only the record's fields that are columns are compared. */
static bool is_row_of(const json_t *stored, const struct jt_run *job)
{
    json_auto_t *right = jt_fields_to_json(jt_sched_record_fields, &job->record, json_object());
    for (const struct jt_field *field = jt_sched_record_fields; field->name; field++) {
        const json_t *is = json_object_get(stored, field->name), *should = json_object_get(right, field->name);
        bool same = field->type == JT_FIELD_TIME ? jt_value_time(is) == jt_value_time(should)
                                                 : json_equal(is, should ? should : json_null());
        if (is && !same)
            return false;
    }
    return true;
}

static bool unstarted_agree(const json_t *stored, const struct jt_runs *runs)
{
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (size_t i = 0; i < json_array_size(stored); i++) {
        int64_t job_since = jt_row_time(json_array_get(stored, i), "job_since");
        g_hash_table_insert(rows, g_memdup2(&job_since, sizeof job_since), json_array_get(stored, i));
    }
    for (size_t i = 0; i < runs->unstarted_count; i++) {
        const json_t *row = g_hash_table_lookup(rows, &runs->unstarted[i].job_since);
        if (!row || !is_row_of(row, &runs->unstarted[i]))
            return false;
    }
    return json_array_size(stored) == runs->unstarted_count;
}

void jt_audit_job_rows(struct jt_audit *audit, const json_t *key, const struct jt_runs *runs)
{
    const json_t *jobs = json_object_get(key, "jobs");
    const json_t *earlier_runs = json_object_get(key, "earlier_runs");
    const json_t *unstarted = json_object_get(key, "unstarted");
    if (agree(jobs, runs, JT_ROWS_OF_JOBS) && agree(earlier_runs, runs, JT_ROWS_OF_EARLIER_RUNS) &&
        unstarted_agree(unstarted, runs))
        return;
    int64_t start = runs->unstarted_count ? runs->unstarted[0].job_since : JT_UNKNOWN;
    if (runs->count)
        start = runs->items[0].record.started_at;
    const json_t *tables[] = { jobs, earlier_runs, unstarted };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        start = jt_or(start, jt_row_time(json_array_get(tables[i], 0), "job_since"));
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
