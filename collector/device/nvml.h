/* nvml.h: the node's NVIDIA GPUs. Threads load the library and read the cards; the caller, on one thread, gets what
 * they last found and never waits for the driver. */
#pragma once

#include "collector/device/gpu.h"
#include "collector/process/proc.h"
#include "lib/base/buffer.h"

struct jt_nvml;

struct jt_nvml *jt_nvml_start(const char *library, int64_t interval_ms);
/* Tells the threads to end. The GPUs stay valid until the free. */
void jt_nvml_stop(struct jt_nvml *nvml);
/* Stops it, and waits that long at most for the threads, which clean up by themselves. Accepts NULL. */
void jt_nvml_free(struct jt_nvml *nvml, int64_t wait_ms);

/* 1 while the cards are being looked for; 0 once each has answered or is overdue; or -1. */
int jt_nvml_state(struct jt_nvml *nvml, struct jt_error *err);
bool jt_nvml_has_searched(struct jt_nvml *nvml); /* each card has listed its processes, or need not */
bool jt_nvml_is_stuck(struct jt_nvml *nvml);     /* a thread has been inside the library for too long */
void jt_nvml_describe(struct jt_nvml *nvml, struct jt_buffer *text);

/* The list in PCI order, in which MIG instances take the place of their card. An entry is NULL for a card that
 * has not answered; from there on, *in_order is false unless that card must be a single entry. */
size_t jt_nvml_count(struct jt_nvml *nvml);
struct jt_gpu *jt_nvml_gpu(struct jt_nvml *nvml, size_t index, bool *in_order);

/* A card is read only while one of its GPUs is watched, or while some job searches for its processes. */
void jt_nvml_watch(struct jt_nvml *nvml, const struct jt_gpu *gpu, int change);
void jt_nvml_search(struct jt_nvml *nvml, int change);

void jt_nvml_update(struct jt_nvml *nvml, struct jt_gpu *gpu); /* brings its meters up to date */
bool jt_nvml_is_used_by(struct jt_nvml *nvml, const struct jt_gpu *gpu, const struct jt_pids *pids);
/* What these processes hold on it. A job that is `alone` there also gets what the driver gives to no process. */
int64_t jt_nvml_memory_of(struct jt_nvml *nvml, const struct jt_gpu *gpu, const struct jt_pids *pids, bool alone);
