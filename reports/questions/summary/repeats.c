/* Requests that would have fitted every run of a job that its user repeats. */
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"
#include "model/findings/findings.h"
#include "model/findings/request.h"
#include "reports/questions/summary/parts.h"
#include "reports/render/values.h"

extern const char jt_sql_find_repeats[];

enum { REPEATS_MAX = 5 };

/* Only half or less, and by a good deal, is worth editing a script for. */
static int64_t if_worth_it(int64_t enough, int64_t held, int64_t least_saved)
{
    return jt_known(enough) && jt_known(held) && enough <= held / 2 && held - enough >= least_saved ? enough
                                                                                                    : JT_UNKNOWN;
}

static struct jt_request smaller_request(const json_t *row, const struct jt_runs *examples, struct jt_request held)
{
    const struct jt_run *latest = examples->items;
    struct jt_request request = held, fit = jt_request_fitting(&examples->items[examples->count - 1]);
    bool memory_open = json_is_true(json_object_get(row, "memory_open"));
    for (size_t i = 1; i + 1 < examples->count; i++)
        jt_request_widen(&fit, jt_request_fitting(&examples->items[i]));
    /* The rule knows when memory came with whole nodes, and the site may have switched it off. */
    memory_open |= !jt_findings_have(latest->findings, "memory_overrequest");
    /* Runs that failed or were cancelled needed at least what they used. */
    int64_t memory = jt_max(fit.memory_bytes, jt_memory_with_margin(jt_row_number(row, "node_peak_bytes")));
    int64_t time = jt_time_with_margin(jt_row_number(row, "longest_ms"));
    request.memory_bytes =
        memory_open || !jt_known(fit.memory_bytes) ? JT_UNKNOWN : if_worth_it(memory, held.memory_bytes, JT_GIB);
    request.time_ms =
        json_is_true(json_object_get(row, "time_open")) ? JT_UNKNOWN : if_worth_it(time, held.time_ms, JT_HOUR / 2);
    request.memory_polled = fit.memory_polled && jt_known(request.memory_bytes);
    return request;
}

static json_t *amounts(int64_t memory_bytes, int64_t ms)
{
    return json_pack("{so so}", "memory_bytes", jt_json_count(memory_bytes), "seconds", jt_json_per(ms, 1000));
}

static void add_repeat(json_t *repeats, const json_t *row, const struct jt_runs *examples)
{
    const struct jt_sched_record *record = &examples->items->record;
    struct jt_request held = jt_request_held(examples->items), request = smaller_request(row, examples, held);
    char *text = jt_request_text(&request, jt_dialect_of(examples->items), JT_ASK_MEMORY | JT_ASK_TIME);
    if (!text)
        return;
    /* clang-format off */
    json_array_append_new(repeats, json_pack("{ss ss ss ss? ss so so so so so so sb ss}",
        "cluster", record->cluster,
        "user", record->user,
        "name", record->name,
        "partition", record->partition,
        "latest_job_id", record->job_id,
        "cpus", jt_json_count(record->cpus),
        "gpus", jt_json_count(record->gpus),
        "runs", jt_json_count(jt_row_number(row, "runs")),
        "requested", amounts(held.memory_bytes, held.time_ms),
        "needed", amounts(jt_row_number(row, "node_peak_bytes"), jt_row_number(row, "longest_ms")),
        "suggested", amounts(request.memory_bytes, request.time_ms),
        "memory_polled", request.memory_polled,
        "request", text));
    /* clang-format on */
    free(text);
}

int jt_summary_add_repeats(json_t *summary, const struct jt_scope *scope, struct jt_error *err)
{
    json_t *rows = jt_scope_rows(scope, jt_sql_find_repeats, false, err), *repeats = json_array();
    int result = rows ? 0 : -1;
    json_object_set_new(summary, "repeated_jobs", repeats);
    for (size_t i = 0; result == 0 && i < json_array_size(rows) && json_array_size(repeats) < REPEATS_MAX; i++) {
        struct jt_runs examples = { 0 };
        result = jt_runs_from_rows(&examples, jt_json_at(json_array_get(rows, i), "examples"), err);
        if (result == 0 && examples.count)
            add_repeat(repeats, json_array_get(rows, i), &examples);
        jt_runs_free(&examples);
    }
    json_decref(rows);
    return result;
}
