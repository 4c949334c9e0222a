#include "model/findings/rule.h"

const struct jt_threshold jt_idle_gpu_below = { "below", JT_THRESHOLD_SHARE, 0.001 };
static const struct jt_threshold idle_for = { "for", JT_THRESHOLD_DURATION, 10 * JT_MINUTE };

/* Begins the message, up to its verb. */
static void name_idle(const struct jt_case *c, struct jt_draft *d, int64_t idle)
{
    int64_t held = jt_gpus_held(c);
    if (held == 1)
        JT_SAY(d, "The job's GPU");
    else
        JT_SAY(d, "%" PRId64 " of the job's %" PRId64 " GPUs", idle, held);
    jt_evidence(d, "idle_gpus", (double)idle);
    jt_evidence(d, "allocated_gpus", (double)held);
    d->explains = idle == held ? JT_WHY_CORES | JT_WHY_GPU_LOAD | JT_WHY_STALL : 0;
}

/* A request gives every node the same number of GPUs, so the node that used the most decides. */
static void advise_on_idle(const struct jt_case *c, struct jt_draft *d, bool all)
{
    struct jt_request request = jt_request_held(c->run);
    int64_t most = 0, here = 0;
    for (size_t i = 0; i < c->gpu_count; i++) {
        if (!i || c->gpus[i].node != c->gpus[i - 1].node)
            here = jt_max(c->gpus[i].node->gpus, c->gpus[i].node->use.gpus_measured);
        here -= jt_gpu_is_idle(c, &c->gpus[i]);
        if (i + 1 == c->gpu_count || c->gpus[i].node != c->gpus[i + 1].node)
            most = jt_max(most, here);
    }
    bool fewer = most < request.gpus && (request.nodes == 1 || jt_all_gpus_watched(c));
    request.gpus = all ? 0 : most;
    if (all)
        jt_advise(d, c, "Check that the program is built and set up for GPUs, or run it on CPU nodes", request,
                  c->dialect == JT_DIALECT_PBS ? JT_ASK_GPUS : 0);
    else if (fewer)
        jt_advise(d, c, "Start one task per GPU, or ask for fewer", request, JT_ASK_GPUS);
    else if (c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, "Start one task per GPU, on every node: srun --gpus-per-task=1");
    else
        JT_ADVISE(d, "Start one task per GPU, on every node.");
}

static bool rule_while_running(const struct jt_case *c, struct jt_draft *d)
{
    double long_enough = jt_threshold(c, &idle_for), quiet_sum = 0;
    int64_t idle = 0, shortest = JT_UNKNOWN;
    for (size_t i = 0; c->running && i < c->gpu_count; i++) {
        const struct jt_watched_gpu *gpu = &c->gpus[i];
        bool never_busy = gpu->watched_well && gpu->quiet_ms == gpu->watched_ms;
        if (!gpu->watched_still || !gpu->quiet_ms || !(never_busy || (double)gpu->quiet_ms >= long_enough))
            continue;
        idle++;
        shortest = jt_min(shortest, gpu->quiet_ms);
        quiet_sum += jt_ratio(gpu->quiet_ms, gpu->node->use.held_ms);
    }
    if (!idle)
        return false;
    bool all = idle == jt_gpus_held(c), never = jt_idle_gpus(c) == idle;
    name_idle(c, d, idle);
    JT_SAY(d, " %s been idle for the last %s.", idle == 1 ? "has" : "have", JT_DURATION(shortest));
    jt_evidence(d, "idle_seconds", jt_ratio(shortest, JT_SECOND));
    d->severity = all && (double)shortest >= long_enough ? JT_CRITICAL : JT_WARNING;
    d->share = quiet_sum / (double)jt_gpus_held(c);
    d->explains |= JT_WHY_CORES | (never ? 0 : JT_WHY_GPU_LOAD);
    /* Only an id that is safe in a shell is offered for pasting; PBS's brackets need the quotes. */
    const char *id = c->run->record.job_id;
    if (never)
        advise_on_idle(c, d, all);
    else if (jt_text_is_name(id) && c->dialect == JT_DIALECT_SLURM)
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it: scancel %s", id);
    else if (jt_text_is_name(id) && c->dialect == JT_DIALECT_PBS)
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it: qdel '%s'", id);
    else
        JT_ADVISE(d, "Look at the job's output. If it is stuck or done, end it.");
    return true;
}

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    int64_t idle = c->running ? 0 : jt_idle_gpus(c);
    if (!idle)
        return false;
    double highest = 0;
    for (size_t i = 0; i < c->gpu_count; i++)
        highest = fmax(highest, jt_gpu_is_idle(c, &c->gpus[i]) ? c->gpus[i].load : 0);
    name_idle(c, d, idle);
    JT_SAY(d, " %s %snever busy.", idle == 1 ? "was" : "were", highest > 0 ? "almost " : "");
    jt_evidence(d, "gpu_utilization", highest);
    d->severity = idle == jt_gpus_held(c) ? JT_CRITICAL : JT_WARNING;
    d->share = jt_ratio(idle, jt_gpus_held(c));
    advise_on_idle(c, d, idle == jt_gpus_held(c));
    return true;
}

const struct jt_finding jt_finding_idle_gpu = {
    .id = "idle_gpu",
    .headline = "GPUs sat idle",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_IDLE_GPUS,
    .thresholds = { &jt_idle_gpu_below, &idle_for },
    .rule = rule,
};

/* A running job is judged earlier in the list, and on fewer samples, so that its owner can still act. */
const struct jt_finding jt_finding_idle_gpu_now = {
    .id = "idle_gpu",
    .needs = JT_NEEDS_SAMPLES,
    .explains = JT_WHY_IDLE_GPUS,
    .rule = rule_while_running,
};
