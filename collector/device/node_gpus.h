/* node_gpus.h: the node's GPUs of both makers. They are looked for when a first job needs them, and let go with the
 * last, so that an admin can reset or partition them between jobs. Times are monotonic. */
#pragma once

#include "collector/device/gpu.h"
#include "collector/device/gres_conf.h"
#include "collector/process/proc.h"
#include "lib/program/settings.h"

struct jt_gpus;

/* Borrows settings. With `quiet`, a driver that fails is not logged. */
struct jt_gpus *jt_gpus_new(const struct jt_settings *settings, bool quiet);
void jt_gpus_free(struct jt_gpus *gpus);                                           /* after its jobs */
void jt_gpus_describe(const struct jt_settings *settings, struct jt_buffer *text); /* waits for the driver */
/* Reads the held GPUs that keep no sums, if it is time. Returns when to call again, or unknown. */
int64_t jt_gpus_poll(struct jt_gpus *gpus, int64_t now);
/* For --check: waits for a driver that is starting, and for the processes that are searched for. */
void jt_gpus_await(struct jt_gpus *gpus);
/* As jt_gres_conf_get, for this node. */
const struct jt_gres_conf *jt_gpus_gres(struct jt_gpus *gpus, const char *slurm_conf, int64_t now);
size_t jt_gpus_count_found(struct jt_gpus *gpus); /* so far; it starts no driver */
bool jt_gpus_indices_are_nvidias(const struct jt_settings *settings);

/* The rest is for a job that has joined, and its GPUs are valid until it leaves. */
void jt_gpus_join(struct jt_gpus *gpus);
void jt_gpus_leave(struct jt_gpus *gpus);

/* Starts the driver if need be. False while it is still looking for its cards. */
bool jt_gpus_are_listed(struct jt_gpus *gpus, int64_t now);
/* Indices count one maker's GPUs in PCI order. Unknown while the driver starts, and if it fails. */
int64_t jt_gpus_count_indices(struct jt_gpus *gpus, int64_t now);
/* These give NULL if there is no such GPU, or it is not known yet. */
struct jt_gpu *jt_gpus_by_index(struct jt_gpus *gpus, int64_t index, int64_t now);
/* The one that CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES means by an index, if all can be opened. */
struct jt_gpu *jt_gpus_by_runtime_index(struct jt_gpus *gpus, int64_t index, int64_t now);
/* By an index, a UUID or its unique beginning, or a device file. */
struct jt_gpu *jt_gpus_find(struct jt_gpus *gpus, const char *name, int64_t now);

/* The processes of a GPU that nobody holds are read only while some job searches. */
void jt_gpus_search(struct jt_gpus *gpus, int change);
/* Those on which the driver lists one of pids, and then NULL. The caller frees the array. */
struct jt_gpu **jt_gpus_used_by(struct jt_gpus *gpus, const struct jt_pids *pids, int64_t now);

void jt_gpus_hold(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder, int64_t now);
void jt_gpus_release(struct jt_gpus *gpus, struct jt_gpu *gpu, struct jt_gpu_holder *holder);
void jt_gpus_update(struct jt_gpus *gpus, struct jt_gpu *gpu, int64_t now); /* brings its meters up to date */
int64_t jt_gpus_memory_of(struct jt_gpus *gpus, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now);
