/* gpus.h: the node's GPUs of both makers, and each job's use of them. They are looked for when a first job needs
 * them, and let go with the last, so that an admin can reset or partition them between jobs. Times are monotonic.
 */
#pragma once

#include "collector/process/proc.h"
#include "lib/program/settings.h"
#include "record/recorder.h"

struct jt_gpus;

/* Borrows settings. With `quiet`, a driver that fails is not logged. */
struct jt_gpus *jt_gpus_new(const struct jt_settings *settings, bool quiet);
void jt_gpus_free(struct jt_gpus *gpus);                                           /* after its jobs */
void jt_gpus_describe(const struct jt_settings *settings, struct jt_buffer *text); /* waits for the driver */
/* Reads the held GPUs that keep no sums, if it is time. Returns when to call again, or unknown. */
int64_t jt_gpus_poll(struct jt_gpus *gpus, int64_t now);

struct jt_job_gpus;

/* earlier has the last points of an earlier collector, to carry on from. Both are borrowed. */
struct jt_job_gpus *jt_job_gpus_new(struct jt_gpus *node, const struct jt_series *earlier);
void jt_job_gpus_free(struct jt_job_gpus *gpus);
/* Whether the next note depends on the list of processes being fresh. */
bool jt_job_gpus_need_pids(const struct jt_job_gpus *gpus);
/* Says, once, which GPUs the job was given, and sets the facts about them. `names` is a comma list of the
 * scheduler's indices ("0,1"), UUIDs ("GPU-...", "MIG-...") or device files ("/dev/nvidia0",
 * "/dev/dri/renderD128"); "" is none, and "all" is every GPU of the node. A GPU that cannot be found counts,
 * unmeasured. Until this call, a GPU counts only if the driver lists one of the job's processes on it. */
void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *names, struct jt_recorder *recorder, int64_t now);
/* pids is sorted. Without it, the call reads no device, and notes only what was read for other reasons. */
void jt_job_gpus_note(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder,
                      int64_t now);
