/* Findings about time. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/finding_rules.h"

#define AT_THE_END JT_MINUTE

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
    jt_walk_activity(JT_WALK(slices, JT_CPU_USED), JT_ACTIVE_US_PER_SECOND, activity);
    for (size_t i = 0; i < JT_COUNT(traffic); i++)
        jt_walk_activity(JT_WALK(slices, traffic[i]), JT_ACTIVE_BYTES_PER_SECOND, activity);
    size_t count;
    struct jt_gpu_name *names = jt_gpu_names(slices, &count);
    for (size_t i = 0; i < count; i++)
        jt_walk_activity(JT_WALK(slices, JT_GPU_BUSY, .gpu = &names[i]), JT_ACTIVE_US_PER_SECOND, activity);
    free(names);
}

static bool gpus_were_watched(const struct jt_case *c)
{
    bool watched = (int64_t)c->gpu_count >= c->run->record.gpus && (c->gpu_count || !jt_case_may_use_gpus(c));
    for (size_t i = 0; i < c->gpu_count; i++)
        watched &= c->gpus[i].watched_well && c->gpus[i].watched_still;
    return watched;
}

/* A job stalls only while all of its nodes do. Most never do, and one node can show that. */
static bool first_node_rests(const struct jt_case *c, int64_t from, int64_t to)
{
    struct jt_timeline activity = { 0 };
    struct jt_slices slices = jt_case_slices(c, &c->run->nodes[0]);
    jt_walk_activity(JT_WALK(&slices, JT_CPU_USED), JT_ACTIVE_US_PER_SECOND, &activity);
    int64_t resting = to - from - jt_timeline_lulls(&activity, from, to).active_ms;
    return (double)resting >= jt_threshold(c->settings, JT_STALLED_FOR);
}

bool jt_rule_stalled(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_run *run = c->run;
    if (!run->node_count || !gpus_were_watched(c))
        return false;
    struct jt_timeline activity = { 0 };
    int64_t from = run->record.started_at, to = from + run->nodes[0].use.held_ms;
    if (!first_node_rests(c, from, to))
        return false;
    for (size_t i = 0; i < run->node_count; i++) {
        struct jt_slices slices = jt_case_slices(c, &run->nodes[i]);
        add_activity(&activity, &slices, &from, &to);
    }
    struct jt_lulls lulls = jt_timeline_lulls(&activity, from, to);
    /* Suspension looks the same, and when it happened is not known. */
    int64_t length = lulls.longest_ms - jt_max(run->nodes[0].use.held_ms - run->record.elapsed_ms, 0);
    double share = jt_ratio(length, run->record.elapsed_ms);
    bool to_the_end = lulls.longest_from + lulls.longest_ms >= to - jt_min(AT_THE_END, length / 10);
    /* A start-up followed by sleep is a job that never worked, not one that stopped. */
    if (length <= 0 || (double)length < jt_threshold(c->settings, JT_STALLED_FOR) ||
        lulls.active_ms < c->policy->findings_after_ms ||
        !(share >= jt_threshold(c->settings, JT_STALLED_ABOVE) || (to_the_end && !c->completed)))
        return false;
    bool timed_out = to_the_end && jt_text_equal(run->record.state, "timeout");
    d->severity = timed_out || share > 0.5 || (to_the_end && c->running) ? JT_CRITICAL : JT_WARNING;
    d->share = timed_out ? 1 : share;
    d->explains = JT_WHY_CORES | JT_WHY_GPU_LOAD | JT_WHY_STORAGE | (timed_out ? JT_WHY_TIME : 0);
    JT_SAY(d, "After %s the job did no computing and no I/O for %s%s.",
           jt_format_duration(lulls.longest_from - run->record.started_at).text, jt_format_duration(length).text,
           timed_out     ? ", until its time ran out"
           : !to_the_end ? ""
           : c->running  ? ", up to now"
                         : ", up to its end");
    jt_evidence(d, "stalled_seconds", jt_ratio(length, JT_SECOND));
    jt_evidence(d, "after_seconds", jt_ratio(lulls.longest_from - run->record.started_at, JT_SECOND));
    JT_ADVISE(d, "Look at its output from that time, for a deadlock, a lost rank or a wait for input%s",
              timed_out ? ". More time will not help." : ".");
    return true;
}

bool jt_rule_timeout(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_sched_record *record = &c->run->record;
    if (!jt_text_equal(record->state, "timeout"))
        return false;
    d->severity = JT_CRITICAL;
    d->share = 1;
    JT_SAY(d, "The job was stopped at its time limit, after %s. What it had not saved is lost.",
           jt_format_duration(record->elapsed_ms).text);
    jt_evidence(d, "elapsed_seconds", jt_ratio(record->elapsed_ms, JT_SECOND));
    jt_evidence(d, "time_limit_seconds", jt_ratio(record->time_limit_ms, JT_SECOND));
    jt_advise(d, c, "Write checkpoints or, if the queue allows it, ask for more time", jt_request_fitting(c->run),
              JT_ASK_TIME);
    return true;
}

bool jt_rule_time_overrequest(const struct jt_case *c, struct jt_draft *d)
{
    const struct jt_sched_record *record = &c->run->record;
    if (!c->completed ||
        !(jt_ratio(record->elapsed_ms, record->time_limit_ms) <
          jt_threshold(c->settings, JT_TIME_OVERREQUEST_BELOW)) ||
        (double)(record->time_limit_ms - record->elapsed_ms) < jt_threshold(c->settings, JT_TIME_OVERREQUEST_SPARE))
        return false;
    struct jt_request request = jt_request_fitting(c->run);
    if (request.time_ms >= record->time_limit_ms)
        return false;
    d->severity = JT_INFO; /* unused time is not charged */
    JT_SAY(d, "The job took %s of its limit of %s.", jt_format_duration(record->elapsed_ms).text,
           jt_format_duration(record->time_limit_ms).text);
    jt_evidence(d, "elapsed_seconds", jt_ratio(record->elapsed_ms, JT_SECOND));
    jt_evidence(d, "time_limit_seconds", jt_ratio(record->time_limit_ms, JT_SECOND));
    jt_advise(d, c, "With a shorter limit it can start sooner", request, JT_ASK_TIME);
    return true;
}
