/* amd.h: the node's AMD GPUs and APUs, their partitions and their processes, through the kernel driver's files and
 * with no ROCm. Times are monotonic. */
#pragma once

#include "collector/device/gpu.h"
#include "collector/process/proc.h"

struct jt_amd;

struct jt_amd *jt_amd_open(const char *sysfs_root, int64_t interval_ms);
void jt_amd_close(struct jt_amd *amd);
void jt_amd_describe(const char *sysfs_root, struct jt_buffer *text);
bool jt_amd_has_apu(const char *sysfs_root);

size_t jt_amd_count(const struct jt_amd *amd);
struct jt_gpu *jt_amd_gpu(struct jt_amd *amd, size_t index); /* in PCI order; NULL beyond the last */

void jt_amd_update(struct jt_amd *amd, const struct jt_gpu *gpu, int64_t now); /* brings its meters up to date */
/* Call it when a GPU loses a holder. The time in which nobody holds a socket counts for nobody. */
void jt_amd_released(struct jt_amd *amd, const struct jt_gpu *gpu);
/* Reads the held GPUs that keep no sums, if it is time. Returns when to call again, or unknown. */
int64_t jt_amd_poll(struct jt_amd *amd, int64_t now);
/* What these processes have allocated on one of amd's GPUs, or unknown. */
int64_t jt_amd_memory_of(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now);
/* For each index, whether one of them has a queue on that GPU. The caller frees the array. */
bool *jt_amd_used_by(struct jt_amd *amd, const struct jt_pids *pids, int64_t now);
/* Adds the device files of AMD's GPUs as ROCm counts them: in the driver's order, which need not be a scheduler's,
 * and without those that the device cgroup hides. */
void jt_amd_rocm_order(const char *sysfs_root, struct jt_strings *files);
