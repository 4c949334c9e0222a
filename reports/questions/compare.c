/* Jobs side by side, taken to have done the same work. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "model/findings/findings.h"
#include "reports/documents/job_page/parts.h"
#include "reports/questions/table.h"

#define ELAPSED "elapsed_seconds"
#define HOURS "charged_hours"
#define NEARLY_ALL 0.95
enum { JOBS_MAX = 64 };

static const char *const scales[] = { "cores", "gpus", NULL };

static const struct jt_list_column columns[] = {
    { NULL, "cluster", JT_CELL_TEXT, 0, "The cluster that ran it." },
    { "Job", "job_id", JT_CELL_TEXT, 0, "Its id." },
    { NULL, "name", JT_CELL_NAME, JT_NULLABLE, "Its name." },
    { NULL, "state", JT_CELL_TEXT, JT_NULLABLE, "How it ended." },
    { NULL, "provisional", JT_CELL_FLAG, 0, "Whether its figures may still change." },
    { NULL, "class", JT_CELL_TEXT, JT_NULLABLE, "The class of the rates that priced it." },
    { "Nodes", "nodes", JT_CELL_COUNT, JT_NULLABLE, "Nodes that it held." },
    { "Cores", "cores", JT_CELL_NUMBER, JT_NULLABLE, "Physical cores that it held." },
    { "GPUs", "gpus", JT_CELL_COUNT, JT_NULLABLE, "GPUs that it held." },
    { "Time", ELAPSED, JT_CELL_SECONDS, 0, "How long it ran." },
    { "Charged h", HOURS, JT_CELL_NUMBER, JT_NULLABLE, "What it costs.", 1 },
    { NULL, "cpu_efficiency", JT_CELL_PERCENT, JT_NULLABLE, "The share of its cores' time that it used." },
    { NULL, "gpu_utilization", JT_CELL_PERCENT, JT_NULLABLE, "The share of the time that its GPUs were busy." },
    { "Energy", "energy_joules", JT_CELL_JOULES, JT_NULLABLE, "The energy that was measured for it.", 2 },
    { NULL, "energy_source", JT_CELL_TEXT, JT_NULLABLE, "Which devices measured that energy." },
    { NULL, "energy_scope", JT_CELL_TEXT, JT_NULLABLE, "Whether its nodes were its own or shared." },
    { NULL, "coverage", JT_CELL_PERCENT, JT_NULLABLE, "The share of it that samples cover." },
    { NULL, "energy_kwh", JT_CELL_NUMBER, JT_NULLABLE, "The same energy in kWh." },
    { NULL, "scales_by", JT_CELL_TEXT, 0, "What its size is counted in.", .choices = scales },
    { NULL, "left_out", JT_CELL_TEXT, JT_NULLABLE, "Why it is not ranked, if it is not." },
    { NULL, "baseline", JT_CELL_TEXT, JT_NULLABLE, "The id of the smallest job of its kind." },
    { "Speed-up", "speedup", JT_CELL_NUMBER, JT_NULLABLE, "The baseline's time over its own." },
    { "Par eff", "parallel_efficiency", JT_CELL_GAIN, JT_NULLABLE, "Its speed-up over its growth in size." },
    { NULL, "apu", JT_CELL_FLAG, JT_NULLABLE, "Whether its GPUs are APUs, whose energy includes CPU cores." },
    { 0 },
};

/* Holding GPUs that it never used does not make a GPU job. */
static const char *unit_of(const json_t *job)
{
    bool idle = jt_number_at(job, "gpu.utilization") < JT_IDLE_GPU_PPM / 1e6;
    return jt_number_at(job, "allocated.gpus") > 0 && !idle ? "gpus" : "cores";
}

static bool same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Why a job's time is not that of the work, or NULL if it is. */
static const char *left_out_for(const json_t *job)
{
    const json_t *runs = jt_json_at(job, "runs"), *first = json_array_get(runs, 0);
    if (!first)
        return "never started";
    bool heterogeneous = strchr(jt_text_at(first, "job_id"), '+');
    bool has_other_tasks = false, all_completed = true;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        has_other_tasks |= !same(json_array_get(runs, i), first, "raw_id");
        all_completed &= jt_text_equal(jt_text_at(json_array_get(runs, i), "state"), "completed");
    }
    if (has_other_tasks && !heterogeneous)
        return "is a whole array";
    if (!jt_text_at(job, "state"))
        return "is not yet known to have completed";
    if (!all_completed && (heterogeneous || !jt_text_equal(jt_text_at(job, "state"), "completed")))
        return "did not complete";
    if (json_array_size(runs) > 1 && !heterogeneous)
        return "ran more than once";
    if (jt_findings_have(jt_json_at(job, "findings"), "out_of_memory"))
        return "lost a process for lack of memory";
    return jt_number_at(job, ELAPSED) > 0 ? NULL : "is too short to time";
}

/* A column has the job's value of the same key, or of another path, or else null. */
static json_t *entry_of(const json_t *job)
{
    static const char *const paths[][2] = {
        { "class", "charge.class" },
        { "nodes", "allocated.nodes" },
        { "cores", "allocated.cores" },
        { "gpus", "allocated.gpus" },
        { HOURS, "charge.charged_hours" },
        { "cpu_efficiency", "cpu.efficiency" },
        { "gpu_utilization", "gpu.utilization" },
        { "energy_joules", "energy.joules" },
        { "energy_source", "energy.source" },
        { "energy_scope", "energy.scope" },
        { "apu", "gpu.apu" },
    };
    json_t *entry = json_object();
    for (const struct jt_list_column *column = columns; column->path; column++)
        json_object_set_new(entry, column->path, json_pack("O?", json_object_get(job, column->path)));
    for (size_t i = 0; i < JT_COUNT(paths); i++)
        json_object_set_new(entry, paths[i][0], json_deep_copy(jt_json_at(job, paths[i][1])));
    json_object_set_new(entry, "energy_kwh", jt_json_number(jt_number_at(job, "energy.joules") / 3.6e6));
    json_object_update_new(entry, json_pack("{ss ss?}", "scales_by", unit_of(job), "left_out", left_out_for(job)));
    return entry;
}

/* Of the jobs that count, the one with the least of key, and then of tie_key. With `like`, only among those that
 * agree with it in every key that it has. */
static const json_t *least(const json_t *jobs, const char *key, const char *tie_key, json_t *like)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        double value = jt_number_at(job, key);
        bool counts = !jt_text_at(job, "left_out") && !isnan(value);
        for (void *at = json_object_iter(like); at; at = json_object_iter_next(like, at))
            counts &= same(job, like, json_object_iter_key(at));
        if (counts &&
            (!best || value < jt_number_at(best, key) ||
             (value == jt_number_at(best, key) && jt_number_at(job, tie_key) < jt_number_at(best, tie_key))))
            best = job;
    }
    json_decref(like);
    return best;
}

static double ratio_of(const json_t *a, const json_t *b, const char *key)
{
    return jt_number_at(a, key) / jt_number_at(b, key);
}

/* Cores and GPUs, or two kinds of either, are not one scale, so each has a baseline of its own. */
static void add_scaling(json_t *job, const json_t *jobs)
{
    const char *unit = jt_text_at(job, "scales_by");
    const json_t *base = least(jobs, unit, ELAPSED,
                               json_pack("{ss sO sO}", "scales_by", unit, "cluster",
                                         json_object_get(job, "cluster"), "class", json_object_get(job, "class")));
    if (!base || jt_text_at(job, "left_out"))
        return;
    double speedup = ratio_of(base, job, ELAPSED);
    json_object_update_new(job, json_pack("{ss so so}", "baseline", jt_text_at(base, "job_id"), "speedup",
                                          jt_json_number(speedup), "parallel_efficiency",
                                          jt_json_number(speedup / ratio_of(job, base, unit))));
}

static json_t *gpu_against_cpu(const json_t *jobs)
{
    const json_t *gpu = least(jobs, ELAPSED, HOURS, json_pack("{ss}", "scales_by", "gpus"));
    const json_t *cpu = least(jobs, ELAPSED, HOURS, json_pack("{ss}", "scales_by", "cores"));
    if (!gpu || !cpu)
        return json_null();
    return json_pack("{ss ss so so}", "gpu_job", jt_text_at(gpu, "job_id"), "cpu_job", jt_text_at(cpu, "job_id"),
                     "speedup", jt_json_number(ratio_of(cpu, gpu, ELAPSED)), "cost_ratio",
                     jt_json_number(ratio_of(gpu, cpu, HOURS)));
}

/* Whether the ranked jobs' energies count the same kinds of device, for all of their time. A shared node's energy
 * is in no job's, so a job with some nodes of its own and some shared has only a part. */
static bool energies_are_alike(const json_t *jobs)
{
    const json_t *first = NULL;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const char *source = jt_text_at(job, "energy_source");
        if (!source || jt_text_at(job, "left_out"))
            continue;
        first = first ? first : job;
        if (!same(first, job, "energy_source") ||
            json_is_true(json_object_get(first, "apu")) != json_is_true(json_object_get(job, "apu")) ||
            jt_number_at(job, "coverage") < NEARLY_ALL ||
            (!jt_text_equal(source, "gpu") && jt_text_equal(jt_text_at(job, "energy_scope"), "shared")))
            return false;
    }
    return true;
}

static json_t *entries_of(const struct jt_query *query, struct jt_error *err)
{
    jt_auto(jt_strings) ids = { 0 };
    jt_strings_split(&ids, jt_text_at(query->parameters, "id"), ",");
    if (ids.count < 2 || ids.count > JOBS_MAX) {
        jt_fail(err, EINVAL, "give from 2 to %d jobs to compare, not %zu", JOBS_MAX, ids.count);
        return NULL;
    }
    json_auto_t *entries = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        json_auto_t *job = jt_ask_again(jt_job_question.answer, *query, json_pack("{ss}", "id", ids.items[i]), err);
        if (!job)
            return NULL;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (same(json_array_get(entries, earlier), job, "job_id")) {
                jt_fail(err, EINVAL, "job %s is named twice", jt_text_at(job, "job_id"));
                return NULL;
            }
        json_array_append_new(entries, entry_of(job));
    }
    return json_incref(entries);
}

static json_t *answer(const struct jt_query *query, struct jt_error *err)
{
    json_t *jobs = entries_of(query, err);
    if (!jobs)
        return NULL;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_scaling(json_array_get(jobs, i), jobs);
    /* clang-format off */
    return json_pack("{so ss? ss? so sb}",
        "jobs", jobs,
        "fastest", jt_text_at(least(jobs, ELAPSED, HOURS, NULL), "job_id"),
        "cheapest", jt_text_at(least(jobs, HOURS, ELAPSED, NULL), "job_id"),
        "gpu_against_cpu", gpu_against_cpu(jobs),
        "energies_alike", energies_are_alike(jobs));
    /* clang-format on */
}

static const char *size_of(struct jt_page *page, const json_t *job)
{
    const char *unit = jt_text_at(job, "scales_by");
    return jt_page_say(page, "%s %s%s", NUMBER(job, unit), jt_text_equal(unit, "gpus") ? "GPU" : "core",
                       jt_number_at(job, unit) == 1 ? "" : "s");
}

static void add_choice(struct jt_page *page, const char *label, const json_t *comparison, const char *key)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    const char *id = jt_text_at(comparison, key);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        if (jt_text_equal(jt_text_at(job, "job_id"), id))
            jt_page_printf(page, JT_BLOCK_LEAD, label, "%s is %s on %s: %s, %s charged h", key, id,
                           size_of(page, job), SECONDS(job, "elapsed_seconds"), NUMBER(job, "charged_hours"))
                ->tone = JT_TONE_GOOD;
    }
}

static void add_leads(struct jt_page *page, const json_t *c)
{
    const json_t *gain = jt_json_at(c, "gpu_against_cpu");
    add_choice(page, "Cost", c, "cheapest");
    add_choice(page, "Time", c, "fastest");
    if (!jt_text_at(c, "fastest"))
        jt_page_add(page, JT_BLOCK_LEAD, "Choice", "none: no job completed in one run that could be timed");
    if (json_is_object(gain))
        jt_page_printf(page, JT_BLOCK_FACT, "GPUs",
                       "The fastest job with GPUs (%s) had %s times the speed of the fastest "
                       "without (%s)%s.",
                       jt_text_at(gain, "gpu_job"), NUMBER(gain, "speedup"), jt_text_at(gain, "cpu_job"),
                       isnan(jt_number_at(gain, "cost_ratio"))
                           ? ""
                           : jt_page_say(page, ", at %s times the cost", NUMBER(gain, "cost_ratio")));
}

static bool is_baseline(const json_t *job)
{
    return jt_text_equal(jt_text_at(job, "baseline"), jt_text_at(job, "job_id"));
}

static void add_notes(struct jt_page *page, const json_t *comparison)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const char *id = jt_text_at(job, "job_id");
        if (is_baseline(job))
            jt_page_printf(page, JT_BLOCK_NOTE, NULL, "Job %s (%s) is the baseline of the %s jobs of class %s.", id,
                           size_of(page, job), jt_text_equal(jt_text_at(job, "scales_by"), "gpus") ? "GPU" : "CPU",
                           jt_text_at(job, "class") ? jt_text_at(job, "class") : "(mixed)");
        if (jt_text_at(job, "left_out"))
            jt_page_printf(page, JT_BLOCK_NOTE, NULL, "Job %s is not ranked: it %s.", id,
                           jt_text_at(job, "left_out"));
        else if (json_is_true(jt_json_at(job, "provisional")))
            jt_page_printf(page, JT_BLOCK_NOTE, NULL, "The charge of job %s is an estimate.", id);
    }
    if (!json_is_true(jt_json_at(comparison, "energies_alike")))
        jt_page_add(page, JT_BLOCK_NOTE, NULL,
                    "The energies cannot be compared: some count other devices, or only a part of the job.");
}

static int by_size(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void add_scaling_chart(struct jt_page *page, const json_t *jobs, const json_t *base)
{
    const char *unit = jt_text_at(base, "scales_by"), *units = jt_text_equal(unit, "gpus") ? "GPUs" : "Cores";
    double(*points)[2] = jt_page_alloc(page, json_array_size(jobs), sizeof *points);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        if (jt_text_equal(jt_text_at(job, "baseline"), jt_text_at(base, "job_id"))) {
            points[count][0] = jt_number_at(job, unit);
            points[count++][1] = jt_number_at(job, "speedup");
        }
    }
    JT_SORT(points, count, by_size);
    if (count < 2 || !(points[0][0] > 0 && points[count - 1][0] > points[0][0]))
        return;
    double *xs = jt_page_alloc(page, 3 * count, sizeof *xs), *measured = xs + count, *ideal = measured + count;
    for (size_t i = 0; i < count; i++) {
        xs[i] = points[i][0];
        measured[i] = points[i][1];
        ideal[i] = xs[i] / xs[0];
    }
    struct jt_trace *traces = jt_page_alloc(page, 2, sizeof *traces);
    traces[0] = (struct jt_trace){ "measured", measured, .joined = true };
    traces[1] = (struct jt_trace){ "ideal", ideal, .joined = true };
    jt_page_add(page, JT_BLOCK_CHART,
                jt_page_say(page, "Scaling from %s (job %s)", size_of(page, base), jt_text_at(base, "job_id")),
                NULL)
        ->chart = (struct jt_chart){ JT_CHART_XY, { units },        { "Speed-up" },  count,
                                     .xs = xs,    .traces = traces, .trace_count = 2 };
}

/* A job that is not ranked gets no bar, which would make it look quick and cheap. */
static void add_bars(struct jt_page *page, const json_t *jobs, const char *path, struct jt_axis axis)
{
    json_auto_t *bars = json_array();
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const char *name = jt_page_say(page, "%s: %s", jt_text_at(job, "job_id"), size_of(page, job));
        if (has(job, path) && !jt_text_at(job, "left_out"))
            json_array_append_new(bars, json_pack("{ss sf}", "name", name, "value", jt_number_at(job, path)));
    }
    if (json_array_size(bars) > 1)
        jt_page_add_bars(page, axis.label, axis, bars);
}

static void fill_page(struct jt_page *page, const json_t *comparison)
{
    const json_t *jobs = jt_json_at(comparison, "jobs");
    page->title = jt_page_say(page, "%zu jobs compared", json_array_size(jobs));
    page->subtitle = "The figures hold if all of them did the same work";
    add_leads(page, comparison);
    jt_page_add_table(page, "Side by side", columns, jobs);
    add_notes(page, comparison);
    size_t before_charts = page->count;
    jt_page_add(page, JT_BLOCK_HEADING, NULL, "Scaling and cost");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (is_baseline(json_array_get(jobs, i)))
            add_scaling_chart(page, jobs, json_array_get(jobs, i));
    add_bars(page, jobs, "elapsed_seconds", (struct jt_axis){ "Run time", JT_UNIT_SECONDS });
    add_bars(page, jobs, "charged_hours", (struct jt_axis){ "Charged hours" });
    if (json_is_true(jt_json_at(comparison, "energies_alike")))
        add_bars(page, jobs, "energy_kwh", (struct jt_axis){ "Energy (kWh)" });
    if (page->count == before_charts + 1)
        page->count = before_charts;
}

const struct jt_question jt_compare_question = {
    .syntax = {
        .name = "jobtally compare",
        .arguments = "ID...",
        .summary = "Compare jobs that did the same work: speed-up, cost and energy.",
        .examples = "  jobtally compare 4711 4712 4713\n  jobtally compare 4720_{1..4} -o scaling.html\n",
        .options = { jt_job_options },
    },
    .argument = { "id", "IDS", "the jobs, as a comma list" },
    .paths = { "/compare" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Comparison",
    .web = { "/compare", "Compare" },
    .answer = answer,
    .reads_runs = true,
    .lists = { { "jobs", columns, "ComparedJob" } },
    .page = fill_page,
};
