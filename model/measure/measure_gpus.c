#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/measure/measure_parts.h"
#include "model/measure/walk.h"

/* Over the devices that report it. */
static void add_to_mean(struct jt_mean *mean, struct jt_walk walk)
{
    while (jt_walk_skim(&walk)) {
        const struct jt_column *watched =
            jt_series_peek(&walk.observation->series, JT_GPU_WATCHED, walk.column->device);
        if (!watched)
            continue;
        int64_t whole = jt_walk_rise(&walk, watched);
        int64_t part = jt_walk_rise(&walk, walk.column);
        *mean = (struct jt_mean){ jt_add(mean->part, jt_min(part, whole)), jt_add(mean->whole, whole) };
    }
}

static void measure_device(struct jt_device *device, struct jt_counters *counters, const struct jt_slices *slices,
                           const struct jt_gpu_name *name)
{
#define OF_GPU(metric) JT_WALK(slices, metric, .gpu = name)
    device->address = name->address ? jt_format("%.*s", (int)name->length, name->address) : NULL;
    for (size_t i = 0; !device->type && i < slices->count; i++)
        device->type = jt_strdup(slices->items[i].observation->facts.gpu_type);
    for (size_t i = 0; !jt_known(device->memory_bytes) && i < slices->count; i++) {
        const struct jt_event *facts = &slices->items[i].observation->facts;
        if (!device->address || (facts->gpu_addresses && strstr(facts->gpu_addresses, device->address)))
            device->memory_bytes = facts->gpu_memory_bytes;
    }
    device->busy_us = jt_walk_count(OF_GPU(JT_GPU_BUSY));
    device->watched_us = jt_walk_count(OF_GPU(JT_GPU_WATCHED));
    device->memory_peak_bytes = jt_walk_peak(OF_GPU(JT_GPU_MEMORY));
    device->energy_mj = jt_walk_count(OF_GPU(JT_GPU_ENERGY));
    add_to_mean(&counters->gpu_memory_activity, OF_GPU(JT_GPU_MEMORY_BUSY));
    add_to_mean(&counters->gpu_sm_activity, OF_GPU(JT_GPU_SM_ACTIVE));
    add_to_mean(&counters->gpu_occupancy, OF_GPU(JT_GPU_OCCUPANCY));
    add_to_mean(&counters->gpu_throttled, OF_GPU(JT_GPU_THROTTLED));
}

void jt_measure_gpus(struct jt_use *use, struct jt_detail *detail, const struct jt_slices *slices)
{
    struct jt_counters *counters = &detail->counters;
    size_t count;
    struct jt_gpu_name *names = jt_gpu_names(slices, &count);
    for (size_t i = 0; i < count; i++) {
        struct jt_device *device = jt_detail_push_device(detail);
        device->index = (int64_t)i;
        measure_device(device, counters, slices, &names[i]);
        counters->gpu_energy_mj = jt_add(counters->gpu_energy_mj, device->energy_mj);
        int64_t load = jt_scale(device->busy_us, JT_MILLION, device->watched_us);
        if (!jt_known(load))
            continue;
        use->gpus_measured = jt_add(use->gpus_measured, 1);
        use->gpus_idle = jt_add(use->gpus_idle, load < JT_IDLE_GPU_PPM);
        use->gpu_load_ppm = jt_add(use->gpu_load_ppm, jt_min(load, JT_MILLION));
        counters->gpu_covered_ms =
            jt_add(counters->gpu_covered_ms, jt_min(device->watched_us / 1000, use->held_ms));
    }
    use->energy_mj = counters->gpu_energy_mj;
    free(names);
}
