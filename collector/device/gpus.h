/* gpus.h: the node's GPUs of both makers, and who holds them. They are looked for when a first job needs them, and
 * let go with the last, so that an admin can reset or partition them between jobs. Times are monotonic. */
#pragma once

#include "collector/device/amd_gpu.h"
#include "collector/device/nvml.h"
#include "lib/base/log.h"
#include "lib/program/settings.h"

struct jt_gpu_holder {
    struct jt_gpu_holder *next;
    bool assigned; /* rather than found by its processes */
};

/* Starts as { .settings }. */
struct jt_gpus {
    const struct jt_settings *settings;
    bool quiet;
    int users, searchers;
    struct jt_amd amd;
    bool nvidia_first; /* indices mean NVIDIA's GPUs */
    struct jt_nvml *nvml, *stopped;
    struct jt_retry nvml_retry;
    struct jt_complaint complaint;
};
void jt_gpus_free(struct jt_gpus *gpus);
void jt_gpus_describe(const struct jt_settings *settings, struct jt_buffer *text); /* waits for the driver */

/* The calls below, and the GPUs that they return, are valid between these two. */
void jt_gpus_join(struct jt_gpus *gpus);
size_t jt_gpus_found(struct jt_gpus *gpus); /* so far; it starts no driver */
void jt_gpus_leave(struct jt_gpus *gpus);

/* By the scheduler's index, a UUID or its unique beginning, or a device file. NULL if it is not known yet. */
struct jt_gpu *jt_gpus_find(struct jt_gpus *gpus, const char *name, int64_t now);
/* How many indices there are; unknown if that is not known yet. */
int64_t jt_gpus_count(struct jt_gpus *gpus, int64_t now);
/* Counts the jobs that look for their GPUs with jt_gpus_next_used. */
void jt_gpus_search(struct jt_gpus *gpus, int change);
/* The next GPU from *place on that the driver lists one of pids on, and that is assigned to nobody; or NULL. */
struct jt_gpu *jt_gpus_next_used(struct jt_gpus *gpus, size_t *place, const struct jt_pids *pids, int64_t now);

/* The holder must stay at its address until the release. */
void jt_gpus_hold(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder, int64_t now);
void jt_gpus_release(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder);

void jt_gpus_read(struct jt_gpus *gpus, struct jt_gpu *gpu, int64_t now); /* brings its meters up to date */
int64_t jt_gpus_memory_of(struct jt_gpus *gpus, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now);
/* Reads the held GPUs that keep no sums, if it is time. Returns when to call again, or unknown. At any time. */
int64_t jt_gpus_poll(struct jt_gpus *gpus, int64_t now);
