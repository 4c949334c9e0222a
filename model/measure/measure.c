#include "model/measure/measure.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/measure/measure_parts.h"
#include "model/measure/walk.h"
#include "model/run/infer.h"

/* Schedulers give whole seconds, so samples this near to a run's edge reach it. */
#define EDGE (2 * JT_SECOND)
#define DEFAULT_INTERVAL (10 * JT_SECOND)

static void add_device_memory(struct jt_timeline *timeline, const struct jt_slices *here)
{
    size_t count;
    struct jt_gpu_name *names = jt_gpu_names(here, &count);
    for (size_t i = 0; i < count; i++)
        jt_walk_levels(JT_WALK(here, JT_GPU_MEMORY, .gpu = &names[i]), timeline);
    free(names);
}

/* An APU's allocations are part of its host's memory, if that is known too. */
static bool counts_devices(const struct jt_slices *here)
{
    bool counts = false;
    for (size_t i = 0; i < here->count; i++)
        counts |= here->items[i].observation->facts.gpu_shares_memory &&
                  jt_series_peek(&here->items[i].observation->series, JT_MEMORY_NEED, 0);
    return counts;
}

static void add_with_apus(struct jt_timeline *timeline, const struct jt_slices *here, enum jt_metric metric)
{
    jt_walk_levels(JT_WALK(here, metric), timeline);
    if (counts_devices(here) && !jt_timeline_is_empty(timeline))
        add_device_memory(timeline, here);
}

static int64_t peak_with_apus(const struct jt_slices *here, enum jt_metric metric)
{
    if (!counts_devices(here))
        return jt_walk_peak(JT_WALK(here, metric));
    struct jt_timeline timeline = { 0 };
    add_with_apus(&timeline, here, metric);
    return jt_timeline_finish(&timeline, INT64_MAX).peak;
}

static void measure_peaks(struct jt_use *use, struct jt_peaks *peaks, const struct jt_slices *here)
{
    struct jt_timeline part = { 0 };
    add_device_memory(&part, here);
    use->gpu_memory_peak_bytes = jt_timeline_pour(&peaks->devices, &part);
    add_with_apus(&part, here, JT_MEMORY_NEED);
    use->memory_peak_bytes = jt_timeline_pour(&peaks->memory, &part);
    jt_walk_levels(JT_WALK(here, JT_MEMORY_CACHE), &part);
    use->memory_cache_peak_bytes = jt_timeline_pour(&peaks->cache, &part);
}

void jt_peaks_finish(struct jt_peaks *peaks, struct jt_use *use)
{
    use->gpu_memory_peak_bytes = jt_timeline_finish(&peaks->devices, INT64_MAX).peak;
    use->memory_cache_peak_bytes = jt_timeline_finish(&peaks->cache, INT64_MAX).peak;
    use->memory_peak_bytes = jt_timeline_finish(&peaks->memory, INT64_MAX).peak;
}

/* A wrapper that saw its command end has waited for it, and so has its totals. */
static bool saw_the_end(const struct jt_observation *o)
{
    return o->facts.exact || (o->subject.self && jt_known(o->facts.exit_code));
}

static void measure_cpu(struct jt_use *use, const struct jt_slices *slices, int64_t cores_ppm,
                        const struct jt_stay *stay)
{
    struct jt_timeline rates = { 0 }; /* in millionths of a core, which is µs a second */
    int64_t in_intervals = 0, last_at = JT_UNKNOWN;
    bool ranks_ended = true;
    for (size_t s = 0; s < slices->count; s++) {
        /* A cgroup may linger while Slurm cleans up; that is no idle time of the run's. */
        struct jt_slice held = slices->items[s];
        held.to = jt_max(jt_min(held.to, stay->to + EDGE), held.from);
        const struct jt_column *column = jt_series_find(&held.observation->series, JT_CPU_USED, 0);
        ranks_ended &= column && held.observation->subject.self && saw_the_end(held.observation);
        if (!column)
            continue;
        int64_t first_at = column->points[0].at;
        jt_walk_rates(JT_WALK(&((struct jt_slices){ &held, 1 }), JT_CPU_USED), &rates);
        in_intervals = jt_add(in_intervals, jt_counter_at(column, jt_max(held.to, first_at)) -
                                                jt_counter_at(column, jt_max(held.from, first_at)));
        last_at = jt_max(last_at, column->points[column->count - 1].at);
    }
    struct jt_timeline_totals totals = jt_timeline_finish(&rates, jt_or(cores_ppm, INT64_MAX));
    use->cpu_used_us = jt_walk_count(JT_WALK(slices, JT_CPU_USED));
    use->cpu_partial = !ranks_ended && last_at < stay->to - EDGE - DEFAULT_INTERVAL;
    /* When the run was suspended is not known, so the measured time has its share of that. */
    int64_t whole = stay->to - stay->from,
            suspended = jt_or(jt_scale(stay->suspended_ms, jt_min(totals.length, whole), whole), 0);
    int64_t available = jt_scale(cores_ppm, totals.length - suspended, JT_SECOND);
    if (available > 0) {
        use->cpu_available_us = available;
        use->cpu_capped_us = jt_min(jt_max(in_intervals - totals.excess, 0), available);
    }
}

/* Counters start with the job, so a first sample near the start misses nothing. The last one may. */
static void add_covered(struct jt_timeline *timeline, struct jt_walk walk, const struct jt_stay *stay)
{
    int64_t end = jt_max(stay->to, stay->from + 1);
    while (jt_walk_next(&walk)) {
        const struct jt_column *column = walk.column;
        int64_t longest = 2 * jt_or(walk.observation->facts.interval_ms, DEFAULT_INTERVAL);
        int64_t reach = stay->open || stay->to == stay->from || saw_the_end(walk.observation) ? EDGE : 0;
        for (size_t i = 0; i < column->count; i++) {
            int64_t to = column->points[i].at, from = i ? column->points[i - 1].at : to;
            if (to - from <= longest)
                jt_timeline_add(timeline, from < stay->from + EDGE ? stay->from : from, to > end - reach ? end : to,
                                0);
        }
    }
}

static int64_t covered_time(struct jt_walk walk, const struct jt_stay *stay)
{
    struct jt_timeline timeline = { 0 };
    add_covered(&timeline, walk, stay);
    return jt_timeline_finish(&timeline, 0).length;
}

static int64_t io_covered_time(const struct jt_slices *slices, bool from_node, const struct jt_stay *stay)
{
    struct jt_timeline timeline = { 0 };
    add_covered(&timeline, JT_WALK(slices, JT_IO_READ), stay);
    for (unsigned device = 0; from_node && device < JT_FILE_SYSTEMS; device++)
        add_covered(&timeline, JT_WALK(slices, JT_NODE_FS_READ, .device = device), stay);
    return jt_timeline_finish(&timeline, 0).length;
}

static struct jt_mean share_of_time(const struct jt_slices *slices, enum jt_metric metric)
{
    struct jt_walk walk = JT_WALK(slices, metric, .once = true);
    return (struct jt_mean){ jt_walk_count(walk), jt_scale(jt_walk_length(walk), 1000, 1) };
}

static void measure_counters(struct jt_detail *detail, const struct jt_slices *slices, const struct jt_stay *stay)
{
    struct jt_counters *counters = &detail->counters;
    counters->cpu_system_us = jt_walk_count(JT_WALK(slices, JT_CPU_SYSTEM));
    counters->cpu_throttled_us = jt_walk_count(JT_WALK(slices, JT_CPU_THROTTLED, .once = true));
    counters->cpu_pressure = share_of_time(slices, JT_CPU_PRESSURE);
    counters->io_pressure = share_of_time(slices, JT_IO_PRESSURE);
    counters->swap_peak_bytes = jt_walk_peak(JT_WALK(slices, JT_MEMORY_SWAP));
    counters->oom_kills = jt_walk_count(JT_WALK(slices, JT_OOM_KILLS));
    counters->memory_covered_ms = covered_time(JT_WALK(slices, JT_MEMORY_NEED), stay);
    counters->io_covered_ms = io_covered_time(slices, counters->io_from_node, stay);
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_observation *o = slices->items[i].observation;
        counters->io_partial |= o->facts.io_partial;
        counters->end_missed |= !stay->open && !saw_the_end(o);
        if (!detail->scheduler)
            detail->scheduler = jt_strdup(o->facts.scheduler);
    }
}

struct jt_detail *jt_measure_node(struct jt_use *use, struct jt_peaks *peaks, const struct jt_slices *slices,
                                  int64_t cores_ppm, const struct jt_stay *stay)
{
    jt_fields_init(jt_use_fields, use);
    use->held_ms = jt_max(stay->to - stay->from, 1); /* a run of no length still has a coverage */
    use->covered_ms = 0;
    use->cpu_partial = use->memory_partial = true;
    if (!slices->count)
        return NULL;
    struct jt_detail *detail = jt_detail_new();
    measure_cpu(use, slices, cores_ppm, stay);
    use->covered_ms = covered_time(JT_WALK(slices, JT_CPU_USED), stay);
    measure_peaks(use, peaks, slices);
    use->memory_node_peak_bytes = use->memory_peak_bytes;
    use->memory_partial = !jt_known(use->memory_peak_bytes);
    int64_t bound = peak_with_apus(slices, JT_MEMORY_BOUND);
    use->memory_bound_bytes = jt_known(bound) ? jt_max(bound, use->memory_peak_bytes) : JT_UNKNOWN;
    use->io_read_bytes = jt_walk_count(JT_WALK(slices, JT_IO_READ));
    use->io_write_bytes = jt_walk_count(JT_WALK(slices, JT_IO_WRITE));
    use->io_syscall_read_bytes = jt_walk_count(JT_WALK(slices, JT_IO_SYSCALL_READ));
    use->io_syscall_write_bytes = jt_walk_count(JT_WALK(slices, JT_IO_SYSCALL_WRITE));
    jt_measure_gpus(use, detail, slices);
    jt_measure_node_counters(use, &detail->counters, slices);
    jt_measure_members(detail, slices);
    measure_counters(detail, slices, stay);
    return detail;
}
