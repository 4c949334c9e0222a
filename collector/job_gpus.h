/* job_gpus.h: the GPUs that one job was given, and the running totals of their use. */
#pragma once

#include "collector/amd_gpu.h"

/* Starts as { 0 }. Item i is the series' device i. */
struct jt_job_gpus {
    struct jt_job_gpu {
        struct jt_amd_gpu device;
        int64_t busy_us, watched_us, energy_mj;
        int64_t read_at; /* monotonic; 0 before the first reading */
    } * items;
    size_t count;
};

/* Takes SLURM_JOB_GPUS, such as "0,1", and sets the facts about GPUs. One that is not AMD's counts, unmeasured. */
void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *indices, const char *sysfs_root,
                        struct jt_event *facts);
/* Continues the totals of an earlier collector, from the points of a series. */
void jt_job_gpus_resume(struct jt_job_gpus *gpus, const struct jt_series *totals);
void jt_job_gpus_note_load(struct jt_job_gpus *gpus, const char *sysfs_root, struct jt_recorder *recorder);
void jt_job_gpus_note_memory(const struct jt_job_gpus *gpus, const char *sysfs_root, const struct jt_pids *pids,
                             struct jt_recorder *recorder);
