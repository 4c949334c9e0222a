#include "reports/job_verdict.h"

#include <math.h>

#include "common/model/findings.h"
#include "common/units.h"
#include "reports/values.h"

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

static json_t *from_findings(const json_t *job, size_t run_count, const char *so_far)
{
    const json_t *findings = json_object_get(job, "findings"), *worst = NULL;
    int weight = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (weight_of(json_array_get(findings, i), job, run_count) > weight) {
            worst = json_array_get(findings, i);
            weight = weight_of(worst, job, run_count);
        }
    if (!worst)
        return NULL;
    const char *grade = weight > 1 ? "poor" : "fair", *id = jt_text_at(worst, "id");
    const struct jt_finding_kind *kind = jt_finding_kind(id);
    return verdict(grade,
                   json_sprintf("A %s use of the machine%s: %s%s.", grade, so_far, kind ? kind->headline : id,
                                jt_number_at(worst, "runs") < (double)run_count ? " in some runs" : ""));
}

json_t *jt_job_verdict(const json_t *job, size_t run_count)
{
    const char *state = jt_text_at(job, "state");
    bool running = json_is_null(json_object_get(job, "end"));
    json_t *found = from_findings(job, run_count, running ? " so far" : "");
    if (found)
        return found;
    bool gpus = jt_number_at(job, "allocated.gpus") > 0 || jt_number_at(job, "gpu.utilization") >= 0;
    bool stated = !gpus && jt_text_equal(jt_text_at(job, "cpu.source"), "scheduler");
    double load = jt_number_at(job, gpus ? "gpu.utilization" : "cpu.efficiency");
    const char *what = gpus ? "GPUs" : "cores";
    const char *when = running                                            ? " so far"
                       : run_count == 1 && jt_text_equal(state, "failed") ? " until it failed"
                                                                          : "";
    bool brief = jt_number_at(job, "elapsed_seconds") < 60.0 * (double)run_count;
    bool covered = stated || jt_number_at(job, gpus ? "coverage_by_group.gpu" : "coverage") >= LEAST_COVERAGE;
    if (covered && load >= (gpus ? GOOD_GPU : GOOD_CPU))
        return verdict("good", json_sprintf("A good use of the machine%s: the %s were %s busy.", when, what,
                                            jt_format_percent(load).text));
    if (brief)
        return verdict("unknown", json_string(running ? "It is too early to judge this job."
                                                      : "The job was too short to judge."));
    if (isnan(load))
        return verdict("unknown", json_sprintf("The job cannot be judged: the use of its %s is not known.", what));
    if (!covered)
        return verdict("unknown", json_string("Too little of the job was seen to judge it."));
    if (stated) /* it may have run one thread per core, or lost the time of killed processes */
        return verdict("unknown", json_string("The scheduler's record alone is not enough to judge this job."));
    if (!gpus && jt_text_equal(jt_text_at(job, "charge.class"), "apu"))
        return verdict("unknown", json_string("The job cannot be judged: the use of its GPUs is not known."));
    return verdict("fair", json_sprintf("A fair use of the machine%s: the %s were %s busy.", when, what,
                                        jt_format_percent(load).text));
}
