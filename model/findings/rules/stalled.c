#include "model/findings/rule.h"

#define AT_THE_END JT_MINUTE

static const struct jt_threshold stalled_for = { "for", JT_THRESHOLD_DURATION, 10 * JT_MINUTE };
static const struct jt_threshold above = { "above", JT_THRESHOLD_SHARE, 0.2 };

/* Narrows the time from *from to *to to that in which the node was seen. */
static void add_activity(struct jt_timeline *activity, const struct jt_slices *slices, int64_t *from, int64_t *to)
{
    static const enum jt_metric traffic[] = { JT_IO_READ, JT_IO_WRITE, JT_IO_SYSCALL_READ, JT_IO_SYSCALL_WRITE };
    int64_t first = INT64_MAX, last = JT_UNKNOWN;
    for (struct jt_walk walk = JT_WALK(slices, JT_CPU_USED); jt_walk_next(&walk);) {
        first = jt_min(first, jt_max(walk.from, walk.column->points[0].at));
        last = jt_max(last, walk.to);
    }
    *from = jt_max(*from, first);
    *to = last < *to ? last : *to;
    jt_walk_rates(JT_WALK(slices, JT_CPU_USED), JT_ACTIVE_US_PER_SECOND, activity);
    for (size_t i = 0; i < JT_COUNT(traffic); i++)
        jt_walk_rates(JT_WALK(slices, traffic[i]), JT_ACTIVE_BYTES_PER_SECOND, activity);
    size_t count;
    g_autofree struct jt_gpu_name *names = jt_gpu_names(slices, &count);
    for (size_t i = 0; i < count; i++)
        jt_walk_rates(JT_WALK(slices, JT_GPU_BUSY, .gpu = &names[i]), JT_ACTIVE_US_PER_SECOND, activity);
}

static bool gpus_were_watched(const struct jt_case *c)
{
    bool watched = (int64_t)c->gpu_count >= c->run->record.gpus && (c->gpu_count || !jt_case_may_use_gpus(c));
    for (size_t i = 0; i < c->gpu_count; i++)
        watched &= c->gpus[i].watched_well && c->gpus[i].watched_still;
    return watched;
}

/* A job stalls only while all of its nodes do. Most never do, and one node can show that. */
static bool first_node_pauses(const struct jt_case *c, int64_t from, int64_t to)
{
    struct jt_timeline activity = { 0 };
    struct jt_slices slices = jt_case_slices(c, &c->run->nodes[0]);
    jt_walk_rates(JT_WALK(&slices, JT_CPU_USED), JT_ACTIVE_US_PER_SECOND, &activity);
    int64_t inactive_ms = to - from - jt_timeline_activity(&activity, from, to).active_ms;
    return (double)inactive_ms >= jt_threshold(c, &stalled_for);
}

static bool rule(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    if (!run->node_count || !gpus_were_watched(c))
        return false;
    struct jt_timeline activity = { 0 };
    int64_t from = run->record.started_at, to = from + run->nodes[0].use.held_ms;
    if (!first_node_pauses(c, from, to))
        return false;
    for (size_t i = 0; i < run->node_count; i++) {
        struct jt_slices slices = jt_case_slices(c, &run->nodes[i]);
        add_activity(&activity, &slices, &from, &to);
    }
    struct jt_activity pauses = jt_timeline_activity(&activity, from, to);
    /* Suspension looks the same, and when it happened is not known. */
    int64_t length = pauses.longest_idle_ms - jt_max(run->nodes[0].use.held_ms - run->record.elapsed_ms, 0);
    double share = jt_ratio(length, run->record.elapsed_ms);
    bool to_the_end = pauses.longest_idle_from + pauses.longest_idle_ms >= to - jt_min(AT_THE_END, length / 10);
    /* A job that only started up and then slept never worked, so it did not stall. */
    if (length <= 0 || (double)length < jt_threshold(c, &stalled_for) ||
        pauses.active_ms < c->policy->findings_after_ms ||
        !(share >= jt_threshold(c, &above) || (to_the_end && !c->completed)))
        return false;
    bool hit_limit = to_the_end && jt_text_equal(run->record.state, "timeout");
    d->severity = hit_limit || share > 0.5 || (to_the_end && c->running) ? JT_CRITICAL : JT_WARNING;
    d->share = hit_limit ? 1 : share;
    d->explains = JT_WHY_CORES | JT_WHY_GPU_LOAD | JT_WHY_STORAGE | (hit_limit ? JT_WHY_TIME : 0);
    JT_SAY(d, "After %s the job did no computing and no I/O for %s",
           JT_DURATION(pauses.longest_idle_from - run->record.started_at), JT_DURATION(length));
    if (hit_limit)
        JT_SAY(d, ", until its time ran out");
    else if (to_the_end)
        JT_SAY(d, c->running ? ", up to now" : ", up to its end");
    JT_SAY(d, ".");
    jt_evidence(d, "stalled_seconds", jt_ratio(length, JT_SECOND));
    jt_evidence(d, "after_seconds", jt_ratio(pauses.longest_idle_from - run->record.started_at, JT_SECOND));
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
