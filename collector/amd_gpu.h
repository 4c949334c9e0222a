/* amd_gpu.h: AMD GPUs and APUs through the kernel driver's files, with no ROCm. */
#pragma once

#include "collector/cgroup.h"

struct jt_amd_gpu {
    char address[16]; /* PCI, as 0000:01:00.0 */
    const char *type; /* as Slurm sites call it, such as "mi300a"; or NULL */
    bool apu;         /* it has no memory of its own */
    bool partition;   /* one of several on a socket, whose load and power say nothing about this one */
    int64_t kfd_id, place;
};

/* In Slurm's order: item i is the GPU of index i. Starts as { 0 }. */
struct jt_amd_gpus {
    struct jt_amd_gpu *items;
    size_t count;
};
void jt_amd_gpus_find(const char *sysfs_root, struct jt_amd_gpus *gpus);

/* Each is what holds this instant, or unknown. */
int64_t jt_amd_gpu_busy_percent(const char *sysfs_root, const struct jt_amd_gpu *gpu);
int64_t jt_amd_gpu_microwatts(const char *sysfs_root, const struct jt_amd_gpu *gpu);
int64_t jt_amd_gpu_memory_of(const char *sysfs_root, const struct jt_amd_gpu *gpu, const struct jt_pids *pids);
