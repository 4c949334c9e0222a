#include "model/findings/rule.h"

static const struct jt_threshold above = { "above", JT_THRESHOLD_SHARE, 0.25 };

static bool cpu_throttled(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    double share = fmin(jt_ratio(run->detail->counters.of[JT_CPU_THROTTLED], run->use.covered_ms) / 1000, 1);
    if (run->detail->counters.of[JT_CPU_THROTTLED] <= 0 || !(share >= jt_threshold(c, &above)))
        return false;
    double cpus = fmax(floor(jt_ratio(run->nodes[0].cpus_ppm, JT_MILLION)), 1);
    d->explains = JT_WHY_QUEUEING | JT_WHY_CORES;
    JT_SAY(d, "The CPU quota stopped the job's threads for %s, in a run of %s.",
           JT_DURATION(run->detail->counters.of[JT_CPU_THROTTLED] / 1000), JT_DURATION(run->record.elapsed_ms));
    jt_evidence(d, "throttled_seconds", jt_ratio(run->detail->counters.of[JT_CPU_THROTTLED], JT_MILLION));
    JT_ADVISE(d, "Raise the quota, or start no more threads than it allows: ");
    if (jt_case_uses_mpirun(c))
        JT_ADVISE(d, "mpirun -N %.0f -x OMP_NUM_THREADS=1", cpus);
    else
        JT_ADVISE(d, "export OMP_NUM_THREADS=%.0f", cpus);
    return true;
}

/* A GPU at its power limit is working hard, so this is only a note. */
static bool gpu_throttled(const struct jt_case *c, struct jt_draft *d)
{
    double share = jt_counters_share(&c->run->detail->counters, JT_GPU_THROTTLED);
    if (!(share >= jt_threshold(c, &above)) || !(jt_use_gpu_utilization(&c->run->use) >= share / 2) || !share)
        return false;
    d->severity = JT_INFO;
    JT_SAY(d, "Heat or a power limit held the GPU clock down for %s of the time.", JT_PERCENT(share));
    jt_evidence(d, "gpu_throttled_share", share);
    JT_ADVISE(d, "The job is not at fault. If it ran slower than usual, give the admins its id.");
    return true;
}

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    return cpu_throttled(c, d) || (!jt_gpus_in_doubt(c->run->detail) && gpu_throttled(c, d));
}

const struct jt_finding jt_finding_throttled = {
    .id = "throttled",
    .headline = "a limit held it back",
    .needs = JT_NEEDS_COVERAGE,
    .thresholds = { &above },
    .rule = rule,
};
