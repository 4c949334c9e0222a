#include "model/measure/pattern.h"

#include <glib.h>
#include <math.h>

#include "lib/base/memory.h"
#include "model/measure/walk.h"

/* Above these rates a job counts as active. */
#define ACTIVE_US_PER_SECOND 20000 /* of a core or a GPU */
#define ACTIVE_BYTES_PER_SECOND 102400
#define GPU_BUSY_US_PER_SECOND 5000 /* less in one interval is a driver's housekeeping */

static int64_t mean_ppb(const struct jt_slices *slices, enum jt_metric metric)
{
    double mean = jt_walk_mean(JT_WALK(slices, metric));
    if (isnan(mean))
        return JT_UNKNOWN;
    return llround(fmin(mean, 1e9) * 1e9);
}

static int64_t last_active_at(struct jt_walk walk, int64_t above)
{
    struct jt_timeline activity = { 0 };
    jt_walk_rates(walk, above, &activity);
    return jt_timeline_activity(&activity, JT_UNKNOWN, INT64_MAX).last_active_at;
}

/* Time in which the GPU could not be read is not idle time. */
static void find_quiet_time(struct jt_device *device, const struct jt_slices *slices,
                            const struct jt_gpu_name *name)
{
    int64_t since = last_active_at(JT_WALK(slices, JT_GPU_BUSY, .gpu = name), GPU_BUSY_US_PER_SECOND);
    struct jt_walk walk = JT_WALK(slices, JT_GPU_WATCHED, .gpu = name);
    device->watched_until = last_active_at(walk, 0);
    device->quiet_ms = 0;
    while (jt_walk_next(&walk)) {
        if (walk.to <= since)
            continue;
        int64_t before = jt_counter_at(walk.column, jt_max(walk.from, since));
        device->quiet_ms += (jt_counter_at(walk.column, walk.to) - before) / 1000;
    }
}

static int64_t peak_need_between(const struct jt_slices *slices, int64_t from, int64_t to)
{
    g_autofree struct jt_slice *cut = jt_alloc(slices->count, sizeof *cut);
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_slice *whole = &slices->items[i];
        cut[i] = (struct jt_slice){ whole->observation, jt_max(whole->from, from), jt_min(whole->to, to) };
    }
    struct jt_slices window = { cut, slices->count };
    return jt_walk_peak(JT_WALK(&window, JT_MEMORY_NEED));
}

static void find_growth(struct jt_pattern *pattern, const struct jt_slices *slices, int64_t from, int64_t held_ms)
{
    int64_t length = held_ms / JT_GROWTH_WINDOWS;
    int64_t start = from + (JT_GROWTH_WINDOWS - JT_GROWTH_STEPS - 1) * length;
    int64_t peaks[JT_GROWTH_STEPS + 1];
    for (int i = 0; i <= JT_GROWTH_STEPS; i++) {
        peaks[i] = peak_need_between(slices, start + i * length, start + (i + 1) * length);
        if (!jt_known(peaks[i]) || (i && peaks[i] <= peaks[i - 1]))
            return;
    }
    int64_t least_step = (peaks[JT_GROWTH_STEPS] - peaks[0]) / JT_GROWTH_STEPS / 4;
    for (int i = 1; i <= JT_GROWTH_STEPS; i++)
        if (peaks[i] - peaks[i - 1] < least_step)
            return;
    pattern->grew_from_bytes = peaks[0];
    pattern->grew_to_bytes = peaks[JT_GROWTH_STEPS];
}

void jt_pattern_of_node(struct jt_detail *detail, const struct jt_slices *host_slices, int64_t from,
                        int64_t held_ms)
{
    struct jt_pattern *pattern = &detail->pattern;
    pattern->need_peak_bytes = jt_walk_peak(JT_WALK(host_slices, JT_MEMORY_NEED));
    pattern->ready_ppb = mean_ppb(host_slices, JT_THREADS_READY);
    find_growth(pattern, host_slices, from, held_ms);
    size_t count;
    g_autofree struct jt_gpu_name *names = jt_gpu_names(host_slices, &count); /* in the order of the devices */
    for (size_t i = 0; i < count; i++)
        find_quiet_time(&detail->devices[i], host_slices, &names[i]);
}

struct span {
    int64_t from, to;
};

/* The part of the span in which a node's CPU time was sampled. It may be empty. */
static struct span narrow(struct span span, const struct jt_slices *slices)
{
    int64_t first = INT64_MAX;
    int64_t last = 0;
    for (struct jt_walk walk = JT_WALK(slices, JT_CPU_USED); jt_walk_next(&walk);) {
        first = jt_min(first, jt_max(walk.from, walk.column->points[0].at));
        last = jt_max(last, walk.to);
    }
    return (struct span){ jt_max(span.from, first), jt_min(span.to, last) };
}

static bool cpu_ever_rests(const struct jt_slices *slices, struct span span)
{
    struct jt_timeline activity = { 0 };
    span = narrow(span, slices);
    jt_walk_rates(JT_WALK(slices, JT_CPU_USED), ACTIVE_US_PER_SECOND, &activity);
    return jt_timeline_activity(&activity, span.from, span.to).active_ms < span.to - span.from;
}

static void add_activity(struct jt_timeline *activity, const struct jt_slices *slices)
{
    static const enum jt_metric traffic[] = { JT_IO_READ, JT_IO_WRITE, JT_IO_SYSCALL_READ, JT_IO_SYSCALL_WRITE };
    jt_walk_rates(JT_WALK(slices, JT_CPU_USED), ACTIVE_US_PER_SECOND, activity);
    for (size_t i = 0; i < JT_COUNT(traffic); i++)
        jt_walk_rates(JT_WALK(slices, traffic[i]), ACTIVE_BYTES_PER_SECOND, activity);
    size_t count;
    g_autofree struct jt_gpu_name *names = jt_gpu_names(slices, &count);
    for (size_t i = 0; i < count; i++)
        jt_walk_rates(JT_WALK(slices, JT_GPU_BUSY, .gpu = &names[i]), ACTIVE_US_PER_SECOND, activity);
}

static void find_pause(struct jt_pattern *pattern, const struct jt_slices *by_node, size_t count, struct span span)
{
    /* A job pauses only while all of its nodes do. Most never do, and one column of one node shows that. */
    if (!cpu_ever_rests(&by_node[0], span))
        return;
    struct jt_timeline timeline = { 0 };
    for (size_t i = 0; i < count; i++) {
        span = narrow(span, &by_node[i]);
        add_activity(&timeline, &by_node[i]);
    }
    struct jt_activity activity = jt_timeline_activity(&timeline, span.from, span.to);
    if (!activity.longest_idle_ms)
        return;
    pattern->active_ms = activity.active_ms;
    pattern->pause_from = activity.longest_idle_from;
    pattern->pause_ms = activity.longest_idle_ms;
    pattern->after_pause_ms = span.to - activity.longest_idle_from - activity.longest_idle_ms;
}

static int64_t cpu_time_beyond_one_core(const struct jt_slices *slices)
{
    struct jt_timeline rates = { 0 };
    jt_walk_rates(JT_WALK(slices, JT_CPU_USED), JT_UNKNOWN, &rates);
    return jt_timeline_finish(&rates, JT_ONE_CORE_PPM).excess;
}

void jt_pattern_of_run(struct jt_pattern *pattern, const struct jt_slices *slices, const struct jt_slices *by_node,
                       size_t node_count, int64_t from, int64_t held_ms)
{
    pattern->version = JT_MEASURE_VERSION;
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_event *facts = &slices->items[i].observation->facts;
        pattern->on_apu |= facts->gpu_shares_memory;
        pattern->has_ranks |= jt_known(facts->rank);
    }
    if (!node_count)
        return;
    pattern->ready_ppb = mean_ppb(slices, JT_THREADS_READY);
    pattern->blocked_ppb = mean_ppb(slices, JT_THREADS_BLOCKED);
    if (node_count == 1)
        pattern->parallel_us = cpu_time_beyond_one_core(slices);
    find_pause(pattern, by_node, node_count, (struct span){ from, from + held_ms });
}
