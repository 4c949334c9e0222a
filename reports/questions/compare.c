/* Jobs side by side, taken to have done the same work. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "model/findings/findings.h"
#include "reports/documents/comparison_page.h"
#include "reports/questions/table.h"

#define SECONDS "elapsed_seconds"
#define HOURS "charged_hours"
#define NEARLY_ALL 0.95
enum { JOBS_MAX = 64 };

/* Holding GPUs that it never used does not make a GPU job. */
static const char *unit_of(const json_t *job)
{
    bool idle = jt_number_at(job, "gpu.utilization") < JT_IDLE_GPU_PPM / 1e6;
    return jt_number_at(job, "allocated.gpus") > 0 && !idle ? "gpus" : "cores";
}

/* Why a job's time is not that of the work, or NULL if it is. */
static const char *left_out_for(const json_t *job)
{
    const json_t *runs = jt_json_at(job, "runs");
    bool heterogeneous = strchr(jt_text_at(json_array_get(runs, 0), "job_id"), '+');
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        if (i && !heterogeneous &&
            !jt_text_equal(jt_text_at(run, "raw_id"), jt_text_at(json_array_get(runs, 0), "raw_id")))
            return "is a whole array";
    }
    if (!jt_text_at(job, "state"))
        return "is not yet known to have completed";
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (!jt_text_equal(jt_text_at(json_array_get(runs, i), "state"), "completed"))
            return jt_text_equal(jt_text_at(job, "state"), "completed") && !heterogeneous ? "ran more than once"
                                                                                          : "did not complete";
    if (json_array_size(runs) > 1 && !heterogeneous)
        return "ran more than once";
    if (jt_findings_have(jt_json_at(job, "findings"), "out_of_memory"))
        return "lost a process for lack of memory";
    return jt_number_at(job, SECONDS) > 0 ? NULL : "is too short to time";
}

static json_t *entry_of(const json_t *job)
{
    static const char *const copied[][2] = {
        { "cluster", "cluster" },
        { "job_id", "job_id" },
        { "name", "name" },
        { "state", "state" },
        { "provisional", "provisional" },
        { "class", "charge.class" },
        { "nodes", "allocated.nodes" },
        { "cores", "allocated.cores" },
        { "gpus", "allocated.gpus" },
        { SECONDS, SECONDS },
        { HOURS, "charge.charged_hours" },
        { "cpu_efficiency", "cpu.efficiency" },
        { "gpu_utilization", "gpu.utilization" },
        { "energy_joules", "energy.joules" },
        { "energy_source", "energy.source" },
        { "energy_scope", "energy.scope" },
        { "coverage", "coverage" },
    };
    json_t *entry = json_object();
    for (size_t i = 0; i < JT_COUNT(copied); i++)
        json_object_set_new(entry, copied[i][0], json_deep_copy(jt_json_at(job, copied[i][1])));
    json_object_update_new(entry, json_pack("{so ss ss? sn sn sn}", "energy_kwh",
                                            jt_json_number(jt_number_at(job, "energy.joules") / 3.6e6), "scales_by",
                                            unit_of(job), "left_out", left_out_for(job), "baseline", "speedup",
                                            "parallel_efficiency"));
    return entry;
}

static bool same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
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
    const json_t *base = least(jobs, unit, SECONDS,
                               json_pack("{ss sO sO}", "scales_by", unit, "cluster",
                                         json_object_get(job, "cluster"), "class", json_object_get(job, "class")));
    if (!base || jt_text_at(job, "left_out"))
        return;
    double speedup = ratio_of(base, job, SECONDS);
    json_object_update_new(job, json_pack("{ss so so}", "baseline", jt_text_at(base, "job_id"), "speedup",
                                          jt_json_number(speedup), "parallel_efficiency",
                                          jt_json_number(speedup / ratio_of(job, base, unit))));
}

static json_t *gpu_against_cpu(const json_t *jobs)
{
    const json_t *gpu = least(jobs, SECONDS, HOURS, json_pack("{ss}", "scales_by", "gpus"));
    const json_t *cpu = least(jobs, SECONDS, HOURS, json_pack("{ss}", "scales_by", "cores"));
    if (!gpu || !cpu)
        return json_null();
    return json_pack("{ss ss so so}", "gpu_job", jt_text_at(gpu, "job_id"), "cpu_job", jt_text_at(cpu, "job_id"),
                     "speedup", jt_json_number(ratio_of(cpu, gpu, SECONDS)), "cost_ratio",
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
        if (!same(first, job, "energy_source") || jt_number_at(job, "coverage") < NEARLY_ALL ||
            (!jt_text_equal(source, "gpu") && jt_text_equal(jt_text_at(job, "energy_scope"), "shared")))
            return false;
    }
    return true;
}

typedef json_t *job_finder(const struct jt_query *query, struct jt_error *err);

static json_t *entries_of(const struct jt_query *query, const struct jt_strings *ids, job_finder *find,
                          struct jt_error *err)
{
    if (ids->count < 2 || ids->count > JOBS_MAX) {
        jt_fail(err, EINVAL, "give from 2 to %d jobs to compare, not %zu", JOBS_MAX, ids->count);
        return NULL;
    }
    json_auto_t *entries = json_array();
    json_auto_t *parameters = json_deep_copy(query->parameters);
    struct jt_query one = *query;
    one.parameters = parameters;
    for (size_t i = 0; i < ids->count; i++) {
        json_object_set_new(parameters, "id", json_string(ids->items[i]));
        json_auto_t *job = find(&one, err);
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

json_t *jt_compare_jobs(const struct jt_query *query, job_finder *find, struct jt_error *err)
{
    struct jt_strings ids = { 0 };
    jt_strings_split(&ids, jt_text_at(query->parameters, "id"), ",");
    json_t *jobs = entries_of(query, &ids, find, err);
    jt_strings_free(&ids);
    if (!jobs)
        return NULL;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_scaling(json_array_get(jobs, i), jobs);
    /* clang-format off */
    return json_pack("{so ss? ss? so sb}",
        "jobs", jobs,
        "fastest", jt_text_at(least(jobs, SECONDS, HOURS, NULL), "job_id"),
        "cheapest", jt_text_at(least(jobs, HOURS, SECONDS, NULL), "job_id"),
        "gpu_against_cpu", gpu_against_cpu(jobs),
        "energies_alike", energies_are_alike(jobs));
    /* clang-format on */
}

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    return jt_compare_jobs(q, jt_job_question.answer, err);
}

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
    { "Time", SECONDS, JT_CELL_SECONDS, 0, "How long it ran." },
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
    { 0 },
};

static void fill_page(struct jt_page *page, const json_t *comparison)
{
    jt_comparison_page(page, comparison, columns);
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
