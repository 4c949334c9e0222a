#include "collector/devices.h"

#include <stdlib.h>

#include "collector/job_gpus.h"
#include "common/memory.h"

struct jt_devices {
    const char *sysfs_root;
};

struct jt_job_devices {
    struct jt_devices *node;
    const struct jt_series *totals;
    struct jt_job_gpus gpus;
};

struct jt_devices *jt_devices_open(const struct jt_settings *settings)
{
    struct jt_devices *devices = jt_alloc(1, sizeof *devices);
    devices->sysfs_root = settings->text[JT_SET_SYSFS_ROOT];
    return devices;
}

void jt_devices_close(struct jt_devices *devices)
{
    free(devices);
}

void jt_devices_describe(struct jt_devices *devices, struct jt_buffer *text)
{
    struct jt_amd_gpus gpus = { 0 };
    jt_amd_gpus_find(devices->sysfs_root, &gpus);
    jt_buffer_printf(text, "AMD GPUs: %zu\n", gpus.count);
    free(gpus.items);
}

struct jt_job_devices *jt_job_devices_open(struct jt_devices *devices, const struct jt_series *totals)
{
    struct jt_job_devices *job = jt_alloc(1, sizeof *job);
    *job = (struct jt_job_devices){ .node = devices, .totals = totals };
    return job;
}

void jt_job_devices_close(struct jt_job_devices *job)
{
    if (job)
        free(job->gpus.items);
    free(job);
}

void jt_job_devices_assign(struct jt_job_devices *job, const char *gpus, struct jt_recorder *recorder)
{
    jt_job_gpus_assign(&job->gpus, gpus, job->node->sysfs_root, &recorder->facts);
    jt_job_gpus_resume(&job->gpus, job->totals);
    recorder->facts_changed = true;
}

void jt_job_devices_note(struct jt_job_devices *job, const struct jt_pids *pids, struct jt_recorder *recorder)
{
    jt_job_gpus_note_load(&job->gpus, job->node->sysfs_root, recorder);
    if (pids)
        jt_job_gpus_note_memory(&job->gpus, job->node->sysfs_root, pids, recorder);
}
