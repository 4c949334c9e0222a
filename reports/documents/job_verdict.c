#include "reports/documents/job_verdict.h"

#include <math.h>

#include "lib/base/units.h"
#include "model/findings/findings.h"
#include "model/run/states.h"
#include "reports/documents/job_array.h"
#include "reports/render/values.h"

#define GOOD_CPU 0.75
#define GOOD_GPU 0.5
#define LEAST_COVERAGE 0.8
#define MUCH_AT_STAKE 0.3

static json_t *verdict(const char *grade, json_t *text)
{
    return json_pack("{ss so}", "grade", grade, "text", text);
}

/* One bad task does not make a poor array. */
static int weight_of(const json_t *finding, const json_t *job, size_t run_count)
{
    const char *severity = jt_text_at(finding, "severity");
    bool widespread =
        2 * jt_number_at(finding, "runs") >= (double)run_count ||
        jt_number_at(finding, "at_stake_hours") > MUCH_AT_STAKE * jt_number_at(job, "charge.charged_hours");
    return jt_text_equal(severity, "critical") ? 1 + widespread : jt_text_equal(severity, "warning");
}

/* NULL if none is more than a note. */
static const json_t *worst_finding(const json_t *job, size_t run_count)
{
    const json_t *findings = json_object_get(job, "findings"), *worst = NULL;
    int weight = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (weight_of(json_array_get(findings, i), job, run_count) > weight) {
            worst = json_array_get(findings, i);
            weight = weight_of(worst, job, run_count);
        }
    return worst;
}

static json_t *from_finding(const json_t *worst, const json_t *job, size_t run_count, const char *so_far)
{
    bool in_some = jt_number_at(worst, "runs") < (double)run_count; /* it then takes fewer words, to fit a line */
    const char *grade = weight_of(worst, job, run_count) > 1 ? "poor" : "fair", *id = jt_text_at(worst, "id");
    const struct jt_finding_kind *kind = jt_finding_kind(id);
    return verdict(grade, json_sprintf("A %s use%s%s: %s%s.", grade, in_some ? "" : " of the machine", so_far,
                                       kind ? kind->headline : id, in_some ? " in some runs" : ""));
}

static json_t *from_load(const json_t *job, size_t run_count, bool running)
{
    bool gpus = jt_number_at(job, "allocated.gpus") > 0 || jt_number_at(job, "gpu.utilization") >= 0;
    bool stated = !gpus && jt_text_equal(jt_text_at(job, "cpu.source"), "scheduler");
    double load = jt_number_at(job, gpus ? "gpu.utilization" : "cpu.efficiency");
    const char *what = gpus ? "GPUs" : "cores";
    const char *when = running ? " so far" : "";
    bool brief = jt_number_at(job, "elapsed_seconds") < 60.0 * (double)run_count;
    bool covered = stated || jt_number_at(job, gpus ? "coverage_by_group.gpu" : "coverage") >= LEAST_COVERAGE;
    /* Busy cores do not make up for an APU's GPU, which may have been idle. */
    bool apu_unseen = !gpus && jt_text_equal(jt_text_at(job, "charge.class"), "apu");
    if (covered && !apu_unseen && load >= (gpus ? GOOD_GPU : GOOD_CPU))
        return verdict("good", json_sprintf("A good use of the machine%s: the %s were %s busy.", when, what,
                                            jt_format_percent(load).text));
    if (brief)
        return verdict("unknown", json_string(running ? "It is too early to judge this job."
                                                      : "The job was too short to judge."));
    if (isnan(load))
        return verdict("unknown", json_sprintf("The job cannot be judged: the use of its %s is not known.", what));
    if (!covered)
        return verdict("unknown", json_string("Too little of the job was seen to judge it."));
    if (apu_unseen)
        return verdict("unknown", json_string("The job cannot be judged: the use of its GPUs is not known."));
    if (stated) /* it may have run one thread per core, or lost the time of killed processes */
        return verdict("unknown", json_string("The scheduler's record alone is not enough to judge this job."));
    return verdict("fair", json_sprintf("A fair use of the machine%s: the %s were %s busy.", when, what,
                                        jt_format_percent(load).text));
}

/* Counted over the last run of each task or component. */
struct failures {
    size_t tasks, unsuccessful, timed_out, node_failures;
    size_t unexplained; /* unsuccessful, and no finding says why */
};

static bool is_explained(const struct jt_run *run)
{
    return jt_findings_have(run->findings, "out_of_memory") || jt_findings_have(run->findings, "timeout") ||
           (jt_text_equal(run->record.state, "timeout") && jt_findings_have(run->findings, "stalled"));
}

static struct failures failures_of(const struct jt_run *const *runs, size_t count)
{
    struct failures f = { 0 };
    for (size_t r = 0; r < count; r++) {
        const char *state = runs[r]->record.state;
        if (!runs[r]->latest)
            continue;
        f.tasks++;
        f.unsuccessful += jt_state_is_unsuccessful(state);
        f.timed_out += jt_state_is_timed_out(state);
        f.node_failures += jt_state_is_node_failure(state);
        f.unexplained += jt_state_is_unsuccessful(state) && !is_explained(runs[r]);
    }
    return f;
}

/* However busy it was, a job that failed is not a good one. */
static void tell_of_failure(json_t *verdict, const json_t *job, struct failures f)
{
    const char *grade = jt_text_at(verdict, "grade"),
               *parts = json_is_object(jt_json_at(job, "array")) ? "tasks" : "parts";
    bool machine = f.node_failures == f.unsuccessful;
    const char *verb = "failed";
    if (f.timed_out)
        verb = f.timed_out == f.unsuccessful ? "timed out" : "failed or timed out";
    json_t *text = f.tasks > 1 ? json_sprintf("%zu of the %zu %s %s%s.", f.unsuccessful, f.tasks, parts, verb,
                                              machine ? ", because a node did" : "")
                   : machine   ? json_string("The job was lost, because a node failed.")
                   : jt_text_equal(grade, "good")
                       ? json_sprintf("The job %s, though it used the machine well until then.", verb)
                       : json_sprintf("The job %s.", verb);
    json_t *advice = machine       ? json_string("The job is not at fault. Submit again what was lost.")
                     : f.tasks > 1 ? json_sprintf("Find out why they %s: start with their error output.", verb)
                                   : json_sprintf("Find out why it %s: start with its error output.", verb);
    json_object_update_new(verdict, json_pack("{ss so so}", "grade", jt_text_equal(grade, "good") ? "fair" : grade,
                                              "text", text, "advice", advice));
}

json_t *jt_job_verdict(const json_t *job, const struct jt_run *const *runs, size_t count)
{
    bool running = json_is_null(json_object_get(job, "end"));
    const json_t *worst = worst_finding(job, count);
    json_t *found =
        worst ? from_finding(worst, job, count, running ? " so far" : "") : from_load(job, count, running);
    const char *advice = jt_text_at(worst ? worst : json_array_get(jt_json_at(job, "findings"), 0), "advice");
    bool good = jt_text_equal(jt_text_at(found, "grade"), "good");
    json_object_set_new(found, "advice",
                        json_string(advice ? advice
                                    : good ? "Nothing."
                                           : "Nothing to suggest from what is known."));
    struct failures failures = failures_of(runs, count);
    if (failures.unexplained && !jt_text_equal(jt_text_at(found, "grade"), "poor"))
        tell_of_failure(found, job, failures);
    return found;
}
