#include "model/measure/timeline.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"

/* Adds a step if it changes *level. To avoid a branch it is always written, so there must be room. */
static inline void put_step(struct jt_step_function *function, int64_t *level, int64_t at, int64_t next)
{
    function->steps[function->count] = (struct jt_level_change){ at, next };
    function->count += next != *level;
    *level = next;
}

/* Takes over both. The sum reuses the memory of the first, whose steps are moved to the end of it. */
static struct jt_step_function sum_of(struct jt_step_function a, struct jt_step_function b)
{
    struct jt_step_function sum = { jt_resize(a.steps, (a.count + b.count) * sizeof *sum.steps) };
    a.steps = memmove(sum.steps + b.count, sum.steps, a.count * sizeof *sum.steps);
    int64_t left = JT_UNKNOWN, right = JT_UNKNOWN, level = JT_UNKNOWN;
    size_t i = 0, j = 0;
    /* This loop avoids branches, because the CPU cannot predict which node has the next sample. */
    while (i < a.count && j < b.count) {
        const struct jt_level_change x = a.steps[i], y = b.steps[j];
        const int64_t from_a = -(int64_t)(x.at <= y.at), from_b = -(int64_t)(y.at <= x.at);
        left = (x.level & from_a) | (left & ~from_a);
        right = (y.level & from_b) | (right & ~from_b);
        i += from_a & 1;
        j += from_b & 1;
        put_step(&sum, &level, x.at < y.at ? x.at : y.at, jt_add(left, right));
    }
    /* One function has ended in a gap, so the rest of the other is the sum. */
    for (; i < a.count; i++)
        put_step(&sum, &level, a.steps[i].at, a.steps[i].level);
    for (; j < b.count; j++)
        put_step(&sum, &level, b.steps[j].at, b.steps[j].level);
    free(b.steps);
    return sum;
}

/* Adding only functions of similar length keeps the work for many hosts at n log n. */
static void fold_latest(struct jt_timeline *timeline)
{
    struct jt_step_function sum = timeline->latest;
    while (timeline->sum_count && timeline->sums[timeline->sum_count - 1].count < 2 * sum.count)
        sum = sum_of(timeline->sums[--timeline->sum_count], sum);
    *JT_PUSH(timeline->sums, timeline->sum_count) = sum;
    timeline->latest = (struct jt_step_function){ 0 };
}

void jt_timeline_add_step(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level)
{
    struct jt_step_function *latest = &timeline->latest;
    if (latest->count && from < latest->steps[latest->count - 1].at)
        fold_latest(timeline);
    if (latest->count + 2 >= latest->room) {
        latest->room = 2 * latest->room + 32;
        latest->steps = jt_resize(latest->steps, latest->room * sizeof *latest->steps);
    }
    latest->count -= latest->count && latest->steps[latest->count - 1].at == from;
    latest->steps[latest->count++] = (struct jt_level_change){ from, level };
    latest->steps[latest->count++] = (struct jt_level_change){ to, JT_UNKNOWN };
}

/* Empties the timeline. The caller frees the steps. */
static struct jt_step_function take_sum(struct jt_timeline *timeline)
{
    struct jt_step_function sum = timeline->latest;
    while (timeline->sum_count)
        sum = sum_of(timeline->sums[--timeline->sum_count], sum);
    free(timeline->sums);
    *timeline = (struct jt_timeline){ 0 };
    return sum;
}

int64_t jt_timeline_merge(struct jt_timeline *timeline, struct jt_timeline *part)
{
    struct jt_step_function sum = take_sum(part);
    int64_t peak = JT_UNKNOWN;
    for (size_t i = 0; i < sum.count; i++)
        peak = jt_max(peak, sum.steps[i].level);
    if (!sum.count)
        return peak;
    if (timeline->latest.count)
        fold_latest(timeline);
    timeline->latest = (struct jt_step_function){ sum.steps, sum.count, sum.count };
    return peak;
}

struct jt_timeline_totals jt_timeline_finish(struct jt_timeline *timeline, int64_t cap)
{
    struct jt_timeline_totals totals = { .peak = JT_UNKNOWN };
    struct jt_step_function sum = take_sum(timeline);
    __int128 excess = 0;
    for (size_t i = 0; i + 1 < sum.count; i++) {
        int64_t level = sum.steps[i].level, length = sum.steps[i + 1].at - sum.steps[i].at;
        if (!jt_known(level))
            continue;
        totals.length += length;
        totals.peak = jt_max(totals.peak, level);
        if (level > cap)
            excess += (__int128)(level - cap) * length;
    }
    totals.excess = excess / JT_SECOND > INT64_MAX ? INT64_MAX : (int64_t)(excess / JT_SECOND);
    free(sum.steps);
    return totals;
}

struct jt_activity jt_timeline_activity(struct jt_timeline *timeline, int64_t from, int64_t to)
{
    struct jt_activity activity = { .last_active_at = JT_UNKNOWN };
    struct jt_step_function sum = take_sum(timeline);
    int64_t idle_from = JT_UNKNOWN;
    for (size_t i = 0; i + 1 < sum.count; i++) {
        const struct jt_level_change *step = &sum.steps[i];
        int64_t start = jt_max(step->at, from), end = step[1].at < to ? step[1].at : to;
        if (start >= end)
            continue;
        if (step->level > 0) {
            activity.active_ms += end - start;
            activity.last_active_at = end;
        }
        bool idle = step->level == 0 && activity.active_ms;
        idle_from = idle ? jt_or(idle_from, start) : JT_UNKNOWN;
        if (jt_known(idle_from) && end - idle_from > activity.longest_idle_ms) {
            activity.longest_idle_from = idle_from;
            activity.longest_idle_ms = end - idle_from;
        }
    }
    free(sum.steps);
    return activity;
}
