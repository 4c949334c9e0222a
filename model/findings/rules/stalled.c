#include "model/findings/rule.h"

#define AT_THE_END JT_MINUTE

static const struct jt_threshold stalled_for = { "for", JT_THRESHOLD_DURATION, 10 * JT_MINUTE };
static const struct jt_threshold above = { "above", JT_THRESHOLD_SHARE, 0.2 };

static bool gpus_were_watched(const struct jt_case *c)
{
    bool watched = (int64_t)c->gpu_count >= c->run->record.gpus && (c->gpu_count || !jt_case_may_use_gpus(c));
    for (size_t i = 0; i < c->gpu_count; i++)
        watched &= c->gpus[i].watched_well && c->gpus[i].watched_still;
    return watched;
}

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    const struct jt_pattern *pattern = &run->detail->pattern;
    if (!jt_known(pattern->pause_ms) || !gpus_were_watched(c))
        return false;
    /* Suspension looks the same, and when it happened is not known. */
    int64_t length = pattern->pause_ms - jt_max(run->nodes[0].use.held_ms - run->record.elapsed_ms, 0);
    double share = jt_ratio(length, run->record.elapsed_ms);
    bool to_the_end = pattern->after_pause_ms <= jt_min(AT_THE_END, length / 10);
    /* A job that only started up and then slept never worked, so it did not stall. */
    if (length <= 0 || (double)length < jt_threshold(c, &stalled_for) ||
        pattern->active_ms < c->policy->findings_after_ms ||
        !(share >= jt_threshold(c, &above) || (to_the_end && !c->completed)))
        return false;
    bool hit_limit = to_the_end && jt_text_equal(run->record.state, "timeout") && !run->carried_on;
    d->severity = hit_limit || share > 0.5 || (to_the_end && c->running) ? JT_CRITICAL : JT_WARNING;
    d->share = hit_limit ? 1 : share;
    d->explains = JT_WHY_CORES | JT_WHY_GPU_LOAD | JT_WHY_STORAGE | (hit_limit ? JT_WHY_TIME : 0);
    JT_SAY(d, "After %s the job did no computing and no I/O for %s",
           JT_DURATION(pattern->pause_from - run->record.started_at), JT_DURATION(length));
    if (hit_limit)
        JT_SAY(d, ", until its time ran out");
    else if (to_the_end)
        JT_SAY(d, c->running ? ", up to now" : ", up to its end");
    JT_SAY(d, ".");
    jt_evidence(d, "stalled_seconds", jt_ratio(length, JT_SECOND));
    jt_evidence(d, "after_seconds", jt_ratio(pattern->pause_from - run->record.started_at, JT_SECOND));
    JT_ADVISE(d, "Look at its output from that time, for a deadlock, a lost rank or a wait for input%s",
              hit_limit ? ". More time will not help." : ".");
    return true;
}

const struct jt_finding jt_finding_stalled = {
    .id = "stalled",
    .headline = "it stood still",
    .needs = JT_NEEDS_COVERAGE,
    .explains = JT_WHY_STALL,
    .thresholds = { &stalled_for, &above },
    .rule = rule,
};
