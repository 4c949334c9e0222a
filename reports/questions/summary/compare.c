/* Jobs side by side, taken to have done the same work. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "model/findings/findings.h"
#include "reports/questions/summary/parts.h"
#include "reports/questions/summary/summary.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

#define SECONDS "elapsed_seconds"
#define HOURS "charged_hours"
#define NEARLY_ALL 0.95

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

static int add_job(json_t *jobs, json_t *job, struct jt_error *err)
{
    if (!job)
        return -1;
    json_t *entry = entry_of(job);
    json_decref(job);
    json_array_append_new(jobs, entry);
    for (size_t i = 0; i + 1 < json_array_size(jobs); i++)
        if (same(json_array_get(jobs, i), entry, "job_id"))
            return jt_fail(err, EINVAL, "job %s is named twice", jt_text_at(entry, "job_id"));
    return 0;
}

json_t *jt_compare_jobs(const json_t *parameters, jt_job_finder *find, const void *context, struct jt_error *err)
{
    struct jt_strings ids = { 0 };
    json_t *jobs = json_array(), *one = json_deep_copy(parameters), *comparison = NULL;
    jt_strings_split(&ids, jt_text_at(parameters, "id"), ",");
    int result = 0;
    if (ids.count < 2 || ids.count > JT_COMPARE_MAX)
        result = jt_fail(err, EINVAL, "give from 2 to %d jobs to compare, not %zu", JT_COMPARE_MAX, ids.count);
    for (size_t i = 0; result == 0 && i < ids.count; i++) {
        json_object_set_new(one, "id", json_string(ids.items[i]));
        result = add_job(jobs, find(context, one, err), err);
    }
    if (result == 0) {
        for (size_t i = 0; i < ids.count; i++)
            add_scaling(json_array_get(jobs, i), jobs);
        comparison = json_pack("{sO ss? ss? so sb}", "jobs", jobs, "fastest",
                               jt_text_at(least(jobs, SECONDS, HOURS, NULL), "job_id"), "cheapest",
                               jt_text_at(least(jobs, HOURS, SECONDS, NULL), "job_id"), "gpu_against_cpu",
                               gpu_against_cpu(jobs), "energies_alike", energies_are_alike(jobs));
    }
    json_decref(one);
    json_decref(jobs);
    jt_strings_free(&ids);
    return comparison;
}

static json_t *find_stored(const void *context, const json_t *parameters, struct jt_error *err)
{
    struct jt_question question = *(const struct jt_question *)context;
    question.parameters = parameters;
    return jt_job_query.answer(&question, err);
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    return jt_compare_jobs(q->parameters, find_stored, q, err);
}

static char *text_of(const json_t *comparison)
{
    return jt_summary_text(jt_comparison_page, comparison);
}

/* A column for each key of a job, as usage has one for each key of its total. */
static char *csv_of(const json_t *comparison)
{
    json_t *jobs = json_object_get(comparison, "jobs");
    json_t *table = json_pack("{sO sO}", "total", json_array_get(jobs, 0), "rows", jobs);
    char *text = jt_usage_csv(table);
    json_decref(table);
    return text;
}

const struct jt_query jt_compare_query = { { jt_job_options }, answer, text_of, csv_of };
