#include "collector/job_gpus.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

enum { GPUS_MAX = 256 };
/* A reading stands for the time since the last one, but not for a stall of the collector. */
#define LONGEST_STEP (5 * JT_SECOND)

void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *indices, const char *sysfs_root,
                        struct jt_event *facts)
{
    struct jt_strings given = { 0 }, addresses = { 0 };
    struct jt_amd_gpus present = { 0 };
    jt_strings_split(&given, indices, ",");
    jt_strings_sort_unique(&given);
    if (given.count)
        jt_amd_gpus_find(sysfs_root, &present);
    for (size_t i = 0; i < given.count && gpus->count < GPUS_MAX; i++) {
        int64_t index = jt_parse_count(given.items[i]);
        if (index < 0 || index >= (int64_t)present.count)
            continue;
        const struct jt_amd_gpu *device = &present.items[index];
        *JT_PUSH(gpus->items, gpus->count) = (struct jt_job_gpu){ .device = *device };
        jt_strings_push(&addresses, jt_strdup(device->address));
        facts->gpu_shares_memory |= device->apu;
        if (!facts->gpu_type)
            facts->gpu_type = jt_strdup(device->type);
    }
    facts->gpus = (int64_t)given.count;
    if (addresses.count)
        facts->gpu_addresses = jt_strings_join(&addresses, ",");
    free(present.items);
    jt_strings_free(&addresses);
    jt_strings_free(&given);
}

void jt_job_gpus_resume(struct jt_job_gpus *gpus, const struct jt_series *totals)
{
    for (unsigned i = 0; i < gpus->count; i++) {
        gpus->items[i].busy_us = jt_or(jt_series_last(totals, JT_GPU_BUSY, i), 0);
        gpus->items[i].watched_us = jt_or(jt_series_last(totals, JT_GPU_WATCHED, i), 0);
        gpus->items[i].energy_mj = jt_or(jt_series_last(totals, JT_GPU_ENERGY, i), 0);
    }
}

void jt_job_gpus_note_load(struct jt_job_gpus *gpus, const char *sysfs_root, struct jt_recorder *recorder)
{
    for (unsigned i = 0; i < gpus->count; i++) {
        struct jt_job_gpu *gpu = &gpus->items[i];
        int64_t now = jt_monotonic_ms(), step = gpu->read_at ? jt_min(now - gpu->read_at, LONGEST_STEP) : 0;
        int64_t percent = jt_amd_gpu_busy_percent(sysfs_root, &gpu->device);
        int64_t microwatts = jt_amd_gpu_microwatts(sysfs_root, &gpu->device);
        gpu->read_at = now;
        if (jt_known(percent)) {
            jt_recorder_note(recorder, JT_GPU_BUSY, i, gpu->busy_us += step * 10 * percent);
            jt_recorder_note(recorder, JT_GPU_WATCHED, i, gpu->watched_us += step * 1000);
        }
        if (jt_known(microwatts))
            jt_recorder_note(recorder, JT_GPU_ENERGY, i, gpu->energy_mj += jt_scale(microwatts, step, JT_MILLION));
    }
}

void jt_job_gpus_note_memory(const struct jt_job_gpus *gpus, const char *sysfs_root, const struct jt_pids *pids,
                             struct jt_recorder *recorder)
{
    for (unsigned i = 0; i < gpus->count; i++)
        jt_recorder_note(recorder, JT_GPU_MEMORY, i,
                         jt_amd_gpu_memory_of(sysfs_root, &gpus->items[i].device, pids));
}
