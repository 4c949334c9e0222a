#include "model/findings/rule.h"

static const struct jt_threshold above = { "above", JT_THRESHOLD_SHARE, 0.25 };

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    int64_t tail = JT_UNKNOWN, held_ms = 0;
    bool worked = false;
    if (c->running || !jt_all_gpus_watched(c))
        return false;
    for (size_t i = 0; i < c->gpu_count; i++) {
        const struct jt_watched_gpu *gpu = &c->gpus[i];
        tail = jt_min(tail, gpu->watched_still ? gpu->quiet_ms : 0);
        held_ms = gpu->node->use.held_ms;
        worked |= !jt_gpu_is_idle(c, gpu) && gpu->quiet_ms < gpu->watched_ms;
    }
    double share = jt_ratio(tail, held_ms);
    bool suspended = held_ms > c->run->record.elapsed_ms + tail / 2; /* perhaps for just that time */
    if (!worked || !tail || tail < c->policy->findings_after_ms || suspended || !(share >= jt_threshold(c, &above)))
        return false;
    d->share = share * (1 - jt_ratio(jt_idle_gpus(c), jt_gpus_held(c)));
    d->explains = JT_WHY_CORES;
    JT_SAY(d, "The GPU work ended %s before the job did (%s of its time).", JT_DURATION(tail), JT_PERCENT(share));
    jt_evidence(d, "idle_seconds", jt_ratio(tail, JT_SECOND));
    jt_evidence(d, "idle_share", share);
    JT_ADVISE(d, "Move what follows the GPU work into a CPU job of its own");
    if (c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, ": sbatch --dependency=afterok:$SLURM_JOB_ID rest.sh");
    else if (c->dialect == JT_DIALECT_PBS)
        JT_ADVISE(d, ": qsub -W depend=afterok:$PBS_JOBID rest.sh");
    else
        JT_ADVISE(d, ".");
    return true;
}

const struct jt_finding jt_finding_gpu_idle_tail = {
    .id = "gpu_idle_tail",
    .headline = "the GPUs sat idle at the end",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_GPU_LOAD,
    .thresholds = { &above },
    .rule = rule,
};
