#include "model/measure/measure.h"

#include <glib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "model/measure/pattern.h"
#include "model/measure/walk.h"

static void add_device_memory(struct jt_timeline *timeline, const struct jt_slices *here)
{
    size_t count;
    g_autofree struct jt_gpu_name *names = jt_gpu_names(here, &count);
    for (size_t i = 0; i < count; i++)
        jt_walk_levels(JT_WALK(here, JT_GPU_MEMORY, .gpu = &names[i]), timeline);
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

/* Adds a gauge of the host's memory, and what the cgroup does not count: huge pages and an APU's allocations. */
static void add_with_uncounted(struct jt_timeline *timeline, const struct jt_slices *here, enum jt_metric metric)
{
    jt_walk_levels(JT_WALK(here, metric), timeline);
    if (jt_timeline_is_empty(timeline))
        return;
    jt_walk_levels(JT_WALK(here, JT_MEMORY_HUGE), timeline);
    if (counts_devices(here))
        add_device_memory(timeline, here);
}

static int64_t peak_with_uncounted(const struct jt_slices *here, enum jt_metric metric)
{
    if (!counts_devices(here) && !jt_known(jt_walk_peak(JT_WALK(here, JT_MEMORY_HUGE))))
        return jt_walk_peak(JT_WALK(here, metric));
    struct jt_timeline timeline = { 0 };
    add_with_uncounted(&timeline, here, metric);
    return jt_timeline_finish(&timeline, INT64_MAX).peak;
}

static void measure_peaks(struct jt_use *use, struct jt_peaks *peaks, const struct jt_slices *here)
{
    struct jt_timeline part = { 0 };
    add_device_memory(&part, here);
    use->gpu_memory_peak_bytes = jt_timeline_merge(&peaks->devices, &part);
    add_with_uncounted(&part, here, JT_MEMORY_NEED);
    use->memory_peak_bytes = jt_timeline_merge(&peaks->memory, &part);
    jt_walk_levels(JT_WALK(here, JT_MEMORY_CACHE), &part);
    use->memory_cache_peak_bytes = jt_timeline_merge(&peaks->cache, &part);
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
        /* A cgroup may linger while Slurm cleans up; that does not count as the run's idle time. */
        struct jt_slice held = slices->items[s];
        held.to = jt_max(jt_min(held.to, stay->to + JT_RUN_EDGE), held.from);
        const struct jt_column *column = jt_series_find(&held.observation->series, JT_CPU_USED, 0);
        ranks_ended &= column && held.observation->subject.self && saw_the_end(held.observation);
        if (!column)
            continue;
        int64_t first_at = column->points[0].at;
        jt_walk_rates(JT_WALK(&((struct jt_slices){ &held, 1 }), JT_CPU_USED), JT_UNKNOWN, &rates);
        in_intervals = jt_add(in_intervals, jt_counter_at(column, jt_max(held.to, first_at)) -
                                                jt_counter_at(column, jt_max(held.from, first_at)));
        last_at = jt_max(last_at, column->points[column->count - 1].at);
    }
    struct jt_timeline_totals totals = jt_timeline_finish(&rates, jt_or(cores_ppm, INT64_MAX));
    use->cpu_used_us = jt_walk_count(JT_WALK(slices, JT_CPU_USED));
    use->cpu_partial = !ranks_ended && last_at < stay->to - JT_RUN_EDGE - JT_DEFAULT_INTERVAL;
    /* The times of suspensions are not known, so they are taken off the measured time in proportion. */
    int64_t whole = stay->to - stay->from;
    int64_t suspended = jt_or(jt_scale(stay->suspended_ms, jt_min(totals.length, whole), whole), 0);
    int64_t available = jt_scale(cores_ppm, totals.length - suspended, JT_SECOND);
    if (available > 0) {
        use->cpu_available_us = available;
        use->cpu_capped_us = jt_min(jt_max(in_intervals - totals.excess, 0), available);
    }
}

/* Counters start with the job, so a first sample near the start covers the time before it. A last sample near the
 * end covers the time after it only if the end was seen. */
static void add_covered(struct jt_timeline *timeline, struct jt_walk walk, const struct jt_stay *stay)
{
    int64_t end = jt_max(stay->to, stay->from + 1);
    while (jt_walk_next(&walk)) {
        const struct jt_column *column = walk.column;
        int64_t longest = 2 * jt_sample_interval(walk.observation);
        int64_t reach = stay->open || stay->to == stay->from || saw_the_end(walk.observation) ? JT_RUN_EDGE : 0;
        for (size_t i = 0; i < column->count; i++) {
            int64_t to = column->points[i].at, from = i ? column->points[i - 1].at : to;
            if (to - from > longest)
                continue;
            if (from < stay->from + JT_RUN_EDGE)
                from = stay->from;
            jt_timeline_add(timeline, from, to > end - reach ? end : to, 0);
        }
    }
}

/* The time in which the metric was sampled, or with or_file_systems the node's file systems were. */
static int64_t covered_time(const struct jt_slices *slices, enum jt_metric metric, bool or_file_systems,
                            const struct jt_stay *stay)
{
    struct jt_timeline timeline = { 0 };
    add_covered(&timeline, JT_WALK(slices, metric), stay);
    for (unsigned device = 0; or_file_systems && device < JT_FILE_SYSTEMS; device++)
        add_covered(&timeline, JT_WALK(slices, JT_NODE_FS_READ, .device = device), stay);
    return jt_timeline_finish(&timeline, 0).length;
}

static void measure_device(struct jt_device *device, const struct jt_slices *slices, const struct jt_gpu_name *name)
{
    device->address = name->address ? jt_format("%.*s", (int)name->length, name->address) : NULL;
    for (size_t i = 0; !device->type && i < slices->count; i++)
        device->type = jt_strdup(slices->items[i].observation->facts.gpu_type);
    for (size_t i = 0; !jt_known(device->memory_bytes) && i < slices->count; i++) {
        const struct jt_event *facts = &slices->items[i].observation->facts;
        if (!device->address || (facts->gpu_addresses && strstr(facts->gpu_addresses, device->address)))
            device->memory_bytes = facts->gpu_memory_bytes;
    }
    device->busy_us = jt_walk_count(JT_WALK(slices, JT_GPU_BUSY, .gpu = name));
    device->watched_us = jt_walk_count(JT_WALK(slices, JT_GPU_WATCHED, .gpu = name));
    device->memory_peak_bytes = jt_walk_peak(JT_WALK(slices, JT_GPU_MEMORY, .gpu = name));
    device->energy_mj = jt_walk_count(JT_WALK(slices, JT_GPU_ENERGY, .gpu = name));
}

static void measure_gpus(struct jt_use *use, struct jt_detail *detail, const struct jt_slices *slices,
                         const struct jt_gpu_name *names, size_t count)
{
    struct jt_counters *counters = &detail->counters;
    for (size_t i = 0; i < count; i++) {
        struct jt_device *device = jt_detail_push_device(detail);
        device->index = (int64_t)i;
        measure_device(device, slices, &names[i]);
        int64_t load = jt_scale(device->busy_us, JT_MILLION, device->watched_us);
        if (!jt_known(load))
            continue;
        use->gpus_measured = jt_add(use->gpus_measured, 1);
        use->gpus_idle = jt_add(use->gpus_idle, load < JT_IDLE_GPU_PPM);
        use->gpu_load_ppm = jt_add(use->gpu_load_ppm, jt_min(load, JT_MILLION));
        counters->gpu_covered_ms =
            jt_add(counters->gpu_covered_ms, jt_min(device->watched_us / 1000, use->held_ms));
    }
}

/* Adds a step or a program for each name of the list that has a column in this slice. */
static void add_named(struct jt_members *members, const struct jt_slices *one, const char *list, bool steps)
{
    for (unsigned place = 0; list && *list; place++) {
        size_t length = strcspn(list, ",");
        int64_t cpu_us = jt_walk_count(JT_WALK(one, steps ? JT_STEP_CPU : JT_PROGRAM_CPU, .device = place));
        int64_t peak = steps ? jt_walk_peak(JT_WALK(one, JT_STEP_MEMORY_PEAK, .device = place)) : JT_UNKNOWN;
        int64_t kills = steps ? jt_walk_count(JT_WALK(one, JT_STEP_OOM_KILLS, .device = place)) : JT_UNKNOWN;
        if (length && jt_known(jt_max(cpu_us, jt_max(peak, kills)))) {
            struct jt_member *member = jt_members_push(members);
            member->name = jt_format("%.*s", (int)length, list);
            member->cpu_us = cpu_us;
            member->memory_peak_bytes = peak;
            member->oom_kills = kills;
        }
        list += length + (list[length] == ',');
    }
}

static void measure_members(struct jt_detail *detail, const struct jt_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_slices one = { &slices->items[i], 1 };
        const struct jt_event *facts = &slices->items[i].observation->facts;
        add_named(&detail->steps, &one, facts->steps, true);
        add_named(&detail->programs, &one, facts->programs, false);
        if (!jt_known(facts->rank))
            continue;
        struct jt_member *rank = jt_members_push(&detail->ranks);
        rank->rank = facts->rank;
        rank->cpu_us = jt_walk_count(JT_WALK(&one, JT_CPU_USED));
        rank->memory_peak_bytes = jt_walk_peak(JT_WALK(&one, JT_MEMORY_NEED));
        rank->exit_code = facts->exit_code;
    }
    jt_detail_sort(detail);
}

/* How much the walk's current column rose between samples that had another job on the node. */
static int64_t rise_while_shared(const struct jt_walk *walk)
{
    const struct jt_series *series = &walk->observation->series;
    const struct jt_column *shared = jt_series_peek(series, JT_NODE_SHARED, 0);
    if (!shared || (series->source && shared->highest == 0))
        return 0;
    shared = jt_series_find(series, JT_NODE_SHARED, 0);
    struct jt_counter_reader counter = { jt_series_find(series, walk->column->metric, walk->column->device) };
    int64_t total = 0;
    int64_t value = 0;
    for (size_t i = 0; i < shared->count; i++) {
        const struct jt_point *point = &shared->points[i];
        int64_t from = jt_max(i ? point[-1].at : JT_UNKNOWN, walk->from);
        int64_t to = jt_min(point->at, walk->to);
        if (point->value > value && from < to) {
            int64_t before = jt_counter_read(&counter, from);
            total += jt_counter_read(&counter, to) - before;
        }
        value = jt_max(value, point->value);
    }
    return total;
}

/* If the run had the node alone but for brief moments, a node's counter leaves those moments out. */
static int64_t total_of_column(struct jt_walk walk, bool alone)
{
    int64_t rise = jt_walk_count(walk);
    while (alone && jt_is_of_node(walk.metric) && jt_walk_peek(&walk))
        rise -= rise_while_shared(&walk);
    return rise;
}

static int64_t total_of_columns(const struct jt_slices *slices, enum jt_metric metric, bool alone)
{
    int64_t total = JT_UNKNOWN;
    for (unsigned device = 0; device < jt_metric_columns(metric); device++)
        total = jt_add(total, total_of_column(JT_WALK(slices, metric, .device = device), alone));
    return total;
}

/* Adds one GPU to a metric's figure. A share is of the time for which the GPU was watched. */
static void reduce_gpu(struct jt_counters *counters, struct jt_walk walk)
{
    enum jt_metric metric = walk.metric;
    while (jt_walk_peek(&walk)) {
        int64_t rise = jt_walk_rise(&walk, walk.column);
        if (jt_metrics[metric].figure.reduce == JT_SHARE) {
            const struct jt_column *watched =
                jt_series_peek(&walk.observation->series, JT_GPU_WATCHED, walk.column->device);
            if (!watched)
                continue;
            int64_t watched_us = jt_walk_rise(&walk, watched);
            counters->sampled_us[metric] = jt_add(counters->sampled_us[metric], watched_us);
            rise = jt_min(rise, watched_us);
        }
        counters->of[metric] = jt_add(counters->of[metric], rise);
    }
}

/* Works out the figures that the metric table declares. */
static void reduce_metrics(struct jt_counters *counters, const struct jt_slices *slices,
                           const struct jt_gpu_name *gpus, size_t gpu_count, bool alone)
{
    for (unsigned metric = 1; metric < JT_METRIC_END; metric++) {
        enum jt_reduction reduce = jt_metrics[metric].figure.reduce;
        if (reduce == JT_NO_FIGURE)
            continue;
        if (jt_metrics[metric].scope == JT_PER_GPU) {
            for (size_t i = 0; i < gpu_count; i++)
                reduce_gpu(counters, JT_WALK(slices, metric, .gpu = &gpus[i]));
        } else if (reduce == JT_PEAK) {
            counters->of[metric] = jt_walk_peak(JT_WALK(slices, metric));
        } else {
            counters->of[metric] = total_of_columns(slices, metric, alone);
            if (reduce == JT_SHARE)
                counters->sampled_us[metric] = jt_scale(jt_walk_length(JT_WALK(slices, metric)), 1000, 1);
        }
    }
}

/* By more than the error that I/O figures may have, and than a job's logs and libraries. */
static bool is_clearly_more(int64_t bytes, int64_t than)
{
    return bytes > jt_add(than, than / 20 + 16 * JT_MIB);
}

static bool had_lustre(const struct jt_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++)
        if (slices->items[i].observation->facts.has_lustre)
            return true;
    return false;
}

/* The kernel's storage counters miss Lustre's direct I/O, which since Lustre 2.17 is every large read or write. No
 * more can be missing than the job moved through system calls, or than the node moved on Lustre. */
static void allow_for_lustre(int64_t *bytes, int64_t syscall_bytes, enum jt_metric of_node,
                             struct jt_counters *counters, const struct jt_slices *slices, bool alone)
{
    int64_t lustre = total_of_column(JT_WALK(slices, of_node, .device = JT_LUSTRE), alone);
    if (!jt_known(*bytes) || (!jt_known(lustre) && !had_lustre(slices)))
        return;
    int64_t most = jt_known(lustre) ? jt_min(syscall_bytes, jt_add(*bytes, lustre)) : syscall_bytes;
    if (alone && is_clearly_more(lustre, *bytes)) {
        *bytes = lustre;
        counters->io_from_node = true;
    }
    counters->io_partial |= is_clearly_more(most, *bytes);
}

/* The node's energy and file systems count as the run's own only if it had the node alone. */
static void attribute_node_counters(struct jt_use *use, struct jt_counters *counters,
                                    const struct jt_slices *slices, bool alone)
{
    int64_t read = total_of_columns(slices, JT_NODE_FS_READ, alone);
    int64_t written = total_of_columns(slices, JT_NODE_FS_WRITE, alone);
    int64_t metadata = total_of_columns(slices, JT_NODE_FS_METADATA, alone);
    allow_for_lustre(&use->io_read_bytes, use->io_syscall_read_bytes, JT_NODE_FS_READ, counters, slices, alone);
    allow_for_lustre(&use->io_write_bytes, use->io_syscall_write_bytes, JT_NODE_FS_WRITE, counters, slices, alone);
    if (!alone) {
        counters->shared_read_bytes = read;
        counters->shared_write_bytes = written;
        counters->shared_metadata_operations = metadata;
        counters->network_shared = jt_known(jt_max(counters->of[JT_NODE_RECEIVED], counters->of[JT_NODE_SENT]));
        counters->energy_shared = jt_known(counters->of[JT_NODE_ENERGY]);
        return;
    }
    counters->metadata_operations = metadata;
    use->energy_mj = jt_add(use->energy_mj, counters->of[JT_NODE_ENERGY]);
    if (jt_known(jt_max(use->io_read_bytes, use->io_write_bytes)) || !jt_known(jt_max(read, written)))
        return;
    use->io_read_bytes = read;
    use->io_write_bytes = written;
    counters->io_from_node = true;
    counters->io_partial |= jt_walk_count(JT_WALK(slices, JT_NODE_SHARED)) > 0;
}

static void take_facts(struct jt_detail *detail, const struct jt_slices *slices, const struct jt_stay *stay)
{
    for (size_t i = 0; i < slices->count; i++) {
        const struct jt_observation *o = slices->items[i].observation;
        detail->counters.io_partial |= o->facts.io_partial;
        detail->counters.left_running |= o->facts.left_running;
        detail->counters.gpus_in_doubt |= o->facts.gpu_doubt != NULL;
        detail->counters.end_missed |= !stay->open && !saw_the_end(o);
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
    use->covered_ms = covered_time(slices, JT_CPU_USED, false, stay);
    measure_peaks(use, peaks, slices);
    use->memory_node_peak_bytes = use->memory_peak_bytes;
    use->memory_partial = !jt_known(use->memory_peak_bytes);
    /* The kernel's peak lacks the mapped files that another job had read into the cache. */
    int64_t with_mapped = peak_with_uncounted(slices, JT_MEMORY_MAPPED);
    int64_t bound = peak_with_uncounted(slices, JT_MEMORY_BOUND);
    if (jt_known(bound))
        use->memory_bound_bytes = jt_max(bound, jt_max(use->memory_peak_bytes, with_mapped));
    use->io_read_bytes = jt_walk_count(JT_WALK(slices, JT_IO_READ));
    use->io_write_bytes = jt_walk_count(JT_WALK(slices, JT_IO_WRITE));
    use->io_syscall_read_bytes = jt_walk_count(JT_WALK(slices, JT_IO_SYSCALL_READ));
    use->io_syscall_write_bytes = jt_walk_count(JT_WALK(slices, JT_IO_SYSCALL_WRITE));

    struct jt_counters *counters = &detail->counters;
    size_t gpu_count;
    g_autofree struct jt_gpu_name *gpus = jt_gpu_names(slices, &gpu_count);
    bool alone = jt_had_node_alone(slices);
    measure_gpus(use, detail, slices, gpus, gpu_count);
    reduce_metrics(counters, slices, gpus, gpu_count, alone);
    counters->of[JT_MEMORY_MAPPED] = with_mapped;
    use->energy_mj = counters->of[JT_GPU_ENERGY];
    attribute_node_counters(use, counters, slices, alone);
    counters->memory_covered_ms = covered_time(slices, JT_MEMORY_NEED, false, stay);
    counters->io_covered_ms = covered_time(slices, JT_IO_READ, counters->io_from_node, stay);
    measure_members(detail, slices);
    take_facts(detail, slices, stay);
    jt_pattern_of_node(detail, slices, stay->from, use->held_ms);
    return detail;
}
