#include "common/model/use.h"

#include "common/metrics.h"
#include "common/model/timeline.h"
#include "common/number.h"
#include "common/units.h"

#define FIELD(member) JT_FIELD(jt_use, member, COUNT)
const struct jt_field jt_use_fields[] = {
    FIELD(cpu_used_us),
    FIELD(cpu_capped_us),
    FIELD(cpu_available_us),
    JT_FIELD(jt_use, cpu_partial, FLAG),
    FIELD(memory_peak_bytes),
    FIELD(memory_node_peak_bytes),
    FIELD(memory_bound_bytes),
    FIELD(memory_cache_peak_bytes),
    JT_FIELD(jt_use, memory_partial, FLAG),
    JT_FIELD(jt_use, cpu_stated, FLAG),
    JT_FIELD(jt_use, memory_stated, FLAG),
    FIELD(gpus_measured),
    FIELD(gpus_idle),
    FIELD(gpu_load_ppm),
    FIELD(gpu_memory_peak_bytes),
    FIELD(io_read_bytes),
    FIELD(io_write_bytes),
    FIELD(io_syscall_read_bytes),
    FIELD(io_syscall_write_bytes),
    FIELD(energy_mj),
    FIELD(covered_ms),
    FIELD(held_ms),
    { 0 },
};

/* Schedulers give whole seconds, so samples this near to a run's edge reach it. */
#define EDGE (2 * JT_SECOND)
#define DEFAULT_INTERVAL (10 * JT_SECOND)
#define IDLE_GPU_PPM 1000 /* a mean of 0.1 %: what a driver's own housekeeping may show */
#define DEVICES_MAX 256

static const struct jt_column *column_of(const struct jt_slice *slice, enum jt_metric metric, unsigned device)
{
    return jt_series_find(&slice->observation->series, metric, device);
}

/* Counters never fall within an observation, so a lower reading is one that missed something. */
static int64_t counter_at(const struct jt_column *column, int64_t at)
{
    int64_t value = 0;
    for (size_t i = 0; i < column->count; i++) {
        const struct jt_point *point = &column->points[i];
        int64_t next = jt_max(value, point->value);
        if (point->at > at)
            return i ? value + jt_scale(next - value, at - point[-1].at, point->at - point[-1].at) : 0;
        value = next;
    }
    return value;
}

static int64_t counted(const struct jt_slices *slices, enum jt_metric metric, unsigned device)
{
    int64_t total = JT_UNKNOWN;
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_slice *slice = &slices->items[i];
        const struct jt_column *column = column_of(slice, metric, device);
        if (column)
            total = jt_add(total, counter_at(column, slice->to) - counter_at(column, slice->from));
    }
    return total;
}

static void add_clipped(struct jt_timeline *timeline, const struct jt_slice *slice, int64_t from, int64_t to,
                        int64_t level)
{
    jt_timeline_add(timeline, jt_max(from, slice->from), jt_min(to, slice->to), level);
}

/* A gauge's sample stands for the time since the one before. */
static void add_gauge(struct jt_timeline *timeline, const struct jt_slice *slice, enum jt_metric metric)
{
    const struct jt_series *series = &slice->observation->series;
    for (size_t c = 0; c < series->count; c++)
        for (size_t i = 0; series->columns[c].metric == metric && i < series->columns[c].count; i++) {
            const struct jt_point *point = &series->columns[c].points[i];
            add_clipped(timeline, slice, i ? point[-1].at : point->at - 1, point->at, point->value);
        }
}

static int64_t peak_of(const struct jt_slices *slices, enum jt_metric metric, bool with_device_memory)
{
    struct jt_timeline timeline = { 0 };
    for (size_t i = 0; i < slices->count; i++) {
        add_gauge(&timeline, &slices->items[i], metric);
        if (with_device_memory && slices->items[i].observation->facts.gpu_shares_memory &&
            column_of(&slices->items[i], metric, 0))
            add_gauge(&timeline, &slices->items[i], JT_GPU_MEMORY);
    }
    return jt_timeline_finish(&timeline, INT64_MAX).peak;
}

void jt_use_measure_peaks(struct jt_use *use, const struct jt_slices *slices)
{
    use->memory_peak_bytes = peak_of(slices, JT_MEMORY_NEED, true);
    use->memory_cache_peak_bytes = peak_of(slices, JT_MEMORY_CACHE, false);
    use->gpu_memory_peak_bytes = peak_of(slices, JT_GPU_MEMORY, false);
}

static void measure_cpu(struct jt_use *use, const struct jt_slices *slices, int64_t cores_ppm,
                        const struct jt_stay *stay)
{
    struct jt_timeline rates = { 0 }; /* in millionths of a core, which is µs a second */
    int64_t in_intervals = 0, last_at = JT_UNKNOWN;
    for (size_t s = 0; s < slices->count; s++) {
        /* A cgroup may linger while Slurm cleans up; that is no idle time of the run's. */
        struct jt_slice held = slices->items[s], *slice = &held;
        held.to = jt_max(jt_min(held.to, stay->to + EDGE), held.from);
        const struct jt_column *column = column_of(slice, JT_CPU_USED, 0);
        if (!column)
            continue;
        int64_t value = column->points[0].value, first_at = column->points[0].at;
        for (const struct jt_point *point = column->points + 1; point < column->points + column->count; point++) {
            int64_t step = jt_max(point->value - value, 0);
            add_clipped(&rates, slice, point[-1].at, point->at,
                        jt_scale(step, JT_SECOND, point->at - point[-1].at));
            value += step;
        }
        in_intervals = jt_add(in_intervals, counter_at(column, jt_max(slice->to, first_at)) -
                                                counter_at(column, jt_max(slice->from, first_at)));
        last_at = jt_max(last_at, column->points[column->count - 1].at);
    }
    struct jt_timeline_totals totals = jt_timeline_finish(&rates, jt_or(cores_ppm, INT64_MAX));
    use->cpu_used_us = counted(slices, JT_CPU_USED, 0);
    use->cpu_partial = last_at < stay->to - EDGE - DEFAULT_INTERVAL;
    /* When the run was suspended is not known, so the measured time has its share of that. */
    int64_t whole = stay->to - stay->from,
            suspended = jt_or(jt_scale(stay->suspended_ms, jt_min(totals.length, whole), whole), 0);
    int64_t available = jt_scale(cores_ppm, totals.length - suspended, JT_SECOND);
    if (available > 0) {
        use->cpu_available_us = available;
        use->cpu_capped_us = jt_min(jt_max(in_intervals - totals.excess, 0), available);
    }
}

static void measure_gpus(struct jt_use *use, const struct jt_slices *slices)
{
    int64_t devices = 0;
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_series *series = &slices->items[i].observation->series;
        for (size_t c = 0; c < series->count; c++)
            devices = jt_max(devices, series->columns[c].device + 1);
    }
    for (unsigned device = 0; device < jt_min(devices, DEVICES_MAX); device++) {
        use->energy_mj = jt_add(use->energy_mj, counted(slices, JT_GPU_ENERGY, device));
        int64_t load =
            jt_scale(counted(slices, JT_GPU_BUSY, device), JT_MILLION, counted(slices, JT_GPU_WATCHED, device));
        if (!jt_known(load))
            continue;
        use->gpus_measured = jt_add(use->gpus_measured, 1);
        use->gpus_idle = jt_add(use->gpus_idle, load < IDLE_GPU_PPM);
        use->gpu_load_ppm = jt_add(use->gpu_load_ppm, jt_min(load, JT_MILLION));
    }
}

static int64_t covered_time(const struct jt_slices *slices, const struct jt_stay *stay)
{
    struct jt_timeline timeline = { 0 };
    for (size_t s = 0; s < slices->count; s++) {
        const struct jt_slice *slice = &slices->items[s];
        const struct jt_column *column = column_of(slice, JT_CPU_USED, 0);
        int64_t longest = 2 * jt_or(slice->observation->facts.interval_ms, DEFAULT_INTERVAL);
        for (size_t i = 0; column && i < column->count; i++) {
            int64_t to = column->points[i].at, from = i ? column->points[i - 1].at : to;
            if (to - from > longest)
                continue;
            jt_timeline_add(&timeline, from < stay->from + EDGE ? stay->from : from,
                            to > stay->to - EDGE ? stay->to : to, 0);
        }
    }
    return jt_timeline_finish(&timeline, 0).length;
}

void jt_use_measure(struct jt_use *use, const struct jt_slices *slices, int64_t cores_ppm,
                    const struct jt_stay *stay)
{
    jt_fields_init(jt_use_fields, use);
    measure_cpu(use, slices, cores_ppm, stay);
    measure_gpus(use, slices);
    jt_use_measure_peaks(use, slices);
    use->memory_node_peak_bytes = use->memory_peak_bytes;
    use->memory_partial = !jt_known(use->memory_peak_bytes);
    int64_t bound = peak_of(slices, JT_MEMORY_BOUND, true);
    use->memory_bound_bytes = jt_known(bound) ? jt_max(bound, use->memory_peak_bytes) : JT_UNKNOWN;
    use->io_read_bytes = counted(slices, JT_IO_READ, 0);
    use->io_write_bytes = counted(slices, JT_IO_WRITE, 0);
    use->io_syscall_read_bytes = counted(slices, JT_IO_SYSCALL_READ, 0);
    use->io_syscall_write_bytes = counted(slices, JT_IO_SYSCALL_WRITE, 0);
    use->held_ms = jt_max(stay->to - stay->from, 1); /* a run of no length still has a coverage */
    use->covered_ms =
        covered_time(slices, &(struct jt_stay){ .from = stay->from, .to = stay->from + use->held_ms });
}

#define ADD(member) total->member = jt_add(total->member, part->member)
#define KEEP_HIGHER(member) total->member = jt_max(total->member, part->member)

void jt_use_add(struct jt_use *total, const struct jt_use *part)
{
    ADD(cpu_used_us);
    ADD(cpu_capped_us);
    ADD(cpu_available_us);
    total->cpu_partial |= part->cpu_partial;
    KEEP_HIGHER(memory_peak_bytes);
    KEEP_HIGHER(memory_node_peak_bytes);
    KEEP_HIGHER(memory_bound_bytes);
    KEEP_HIGHER(memory_cache_peak_bytes);
    total->memory_partial |= part->memory_partial;
    total->cpu_stated |= part->cpu_stated;
    total->memory_stated |= part->memory_stated;
    ADD(gpus_measured);
    ADD(gpus_idle);
    ADD(gpu_load_ppm);
    KEEP_HIGHER(gpu_memory_peak_bytes);
    ADD(io_read_bytes);
    ADD(io_write_bytes);
    ADD(io_syscall_read_bytes);
    ADD(io_syscall_write_bytes);
    ADD(energy_mj);
    ADD(covered_ms);
    ADD(held_ms);
}

double jt_use_cpu_efficiency(const struct jt_use *use)
{
    return jt_ratio(use->cpu_capped_us, use->cpu_available_us);
}

double jt_use_gpu_utilization(const struct jt_use *use)
{
    return jt_ratio(use->gpu_load_ppm, use->gpus_measured) / (double)JT_MILLION;
}

double jt_use_coverage(const struct jt_use *use)
{
    return jt_ratio(use->covered_ms, use->held_ms);
}

struct jt_weights jt_use_weights(const struct jt_use *use, int64_t elapsed_ms, int64_t memory_held_bytes)
{
    bool measured = jt_known(use->memory_peak_bytes) && !use->memory_partial;
    int64_t held = measured ? jt_or(jt_scale(memory_held_bytes, elapsed_ms, JT_MIB), 0) : 0;
    return (struct jt_weights){
        .gpu_busy_us = jt_or(jt_scale(use->gpu_load_ppm, elapsed_ms, JT_SECOND), 0),
        .gpu_measured_us = jt_or(jt_scale(use->gpus_measured, elapsed_ms * 1000, 1), 0),
        .memory_used_mib_ms = jt_min(jt_scale(use->memory_peak_bytes, elapsed_ms, JT_MIB), held),
        .memory_held_mib_ms = held,
    };
}

void jt_weights_add(struct jt_weights *total, const struct jt_weights *part)
{
    ADD(gpu_busy_us);
    ADD(gpu_measured_us);
    ADD(memory_used_mib_ms);
    ADD(memory_held_mib_ms);
}
