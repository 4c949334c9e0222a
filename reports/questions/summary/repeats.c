/* Requests that would have fitted every run of a job that its user repeats. */
#include "lib/base/cleanup.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/findings.h"
#include "model/findings/request.h"
#include "model/run/run_row.h"
#include "reports/questions/summary/scope.h"

extern const char jt_sql_find_repeats[];

enum { REPEATS_MAX = 5 };

/* What find_repeats.sql says of all runs of one repeated job. */
struct repeat {
    int64_t place; /* from 1, the costliest first */
    int64_t runs, longest_ms, node_peak_bytes;
    bool time_open, memory_open; /* some run may have needed more than is known */
};

/* A row of that query: one of the job's runs, with the above. */
struct example {
    struct jt_run_row row;
    struct repeat repeat;
};

/* A smaller request is suggested only if it is at most half, and saves enough to be worth editing a script for. */
static int64_t if_worth_it(int64_t enough, int64_t held, int64_t least_saved)
{
    return jt_known(enough) && jt_known(held) && enough <= held / 2 && held - enough >= least_saved ? enough
                                                                                                    : JT_UNKNOWN;
}

static struct jt_request smaller_request(const struct repeat *repeat, const struct jt_runs *examples,
                                         struct jt_request held)
{
    const struct jt_run *latest = examples->items;
    struct jt_request request = held, fit = jt_request_fitting(&examples->items[examples->count - 1]);
    bool memory_open = repeat->memory_open;
    for (size_t i = 1; i + 1 < examples->count; i++)
        jt_request_widen(&fit, jt_request_fitting(&examples->items[i]));
    /* The rule knows when memory came with whole nodes, and the site may have switched it off. */
    memory_open |= !jt_findings_have(latest->findings, "memory_overrequest");
    /* Runs that failed or were cancelled needed at least what they used. */
    int64_t memory = jt_max(fit.memory_bytes, jt_memory_with_margin(repeat->node_peak_bytes));
    int64_t time = jt_time_with_margin(repeat->longest_ms);
    request.memory_bytes =
        memory_open || !jt_known(fit.memory_bytes) ? JT_UNKNOWN : if_worth_it(memory, held.memory_bytes, JT_GIB);
    request.time_ms = repeat->time_open ? JT_UNKNOWN : if_worth_it(time, held.time_ms, JT_HOUR / 2);
    request.memory_polled = fit.memory_polled && jt_known(request.memory_bytes);
    return request;
}

static json_t *amounts(int64_t memory_bytes, int64_t ms)
{
    return json_pack("{so so}", "memory_bytes", jt_json_count(memory_bytes), "seconds", jt_json_per(ms, 1000));
}

static void add_repeat(json_t *repeats, const struct repeat *repeat, const struct jt_runs *examples)
{
    if (!examples->count || json_array_size(repeats) == REPEATS_MAX)
        return;
    const struct jt_sched_record *record = &examples->items->record;
    struct jt_request held = jt_request_held(examples->items), request = smaller_request(repeat, examples, held);
    g_autofree char *text = jt_request_text(&request, jt_dialect_of(examples->items), JT_ASK_MEMORY | JT_ASK_TIME);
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
        "runs", jt_json_count(repeat->runs),
        "requested", amounts(held.memory_bytes, held.time_ms),
        "needed", amounts(repeat->node_peak_bytes, repeat->longest_ms),
        "suggested", amounts(request.memory_bytes, request.time_ms),
        "memory_polled", request.memory_polled,
        "request", text));
    /* clang-format on */
}

int jt_summary_add_repeats(json_t *summary, const struct jt_scope *scope, struct jt_error *err)
{
    static const struct jt_field fields[] = {
        JT_FIELD(repeat, place, COUNT),
        JT_FIELD(repeat, runs, COUNT),
        JT_FIELD(repeat, longest_ms, COUNT),
        JT_FIELD(repeat, node_peak_bytes, COUNT),
        JT_FIELD(repeat, time_open, FLAG),
        JT_FIELD(repeat, memory_open, FLAG),
        { 0 },
    };
    static const struct jt_piece pieces[] = { JT_RUN_ROW_PIECES,
                                              { fields, offsetof(struct example, repeat) },
                                              { 0 } };
    g_autoptr(jt_result) result = jt_db_query(scope->query->db, jt_sql_find_repeats, scope->with_moments);
    json_t *repeats = json_array();
    json_object_set_new(summary, "repeated_jobs", repeats);
    jt_auto(jt_runs) examples = { 0 };
    struct example example = { 0 };
    struct repeat repeat = { 0 };
    while (jt_result_next(result, pieces, &example)) {
        if (example.repeat.place != repeat.place) {
            add_repeat(repeats, &repeat, &examples);
            jt_runs_free(&examples);
        }
        repeat = example.repeat;
        if (jt_runs_add_row(&examples, &example.row, err) < 0)
            return -1;
    }
    add_repeat(repeats, &repeat, &examples);
    return jt_result_end(result, err);
}
