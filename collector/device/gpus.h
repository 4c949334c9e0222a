/* gpus.h: which of the node's GPUs are a job's, and its use of them. Times are monotonic. */
#pragma once

#include "collector/device/node_gpus.h"
#include "record/recorder.h"

struct jt_job_gpus;

/* earlier has the last points of an earlier collector, to carry on from. Both are borrowed. */
struct jt_job_gpus *jt_job_gpus_new(struct jt_gpus *node, const struct jt_series *earlier);
void jt_job_gpus_free(struct jt_job_gpus *gpus);
/* Whether the next note depends on the list of processes being fresh. */
bool jt_job_gpus_need_pids(const struct jt_job_gpus *gpus);
/* Says which GPUs the job was given, and sets the facts about them. `names` is a comma list of indices in PCI order
 * ("0,1"), UUIDs ("GPU-...", "MIG-...") or device files ("/dev/nvidia0", "/dev/dri/renderD128"); "" is none, and
 * "all" is every GPU of the node. A GPU that cannot be found counts, unmeasured. Other names replace the last.
 *
 * A GPU on which the driver lists one of the job's processes counts in any case. If that contradicts the names, the
 * facts get a doubt, and only such GPUs count. */
void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *names, struct jt_recorder *recorder, int64_t now);
/* The same with Slurm's indices. slurm_conf may be NULL. Returns false if Slurm gives out no GPUs here. */
bool jt_job_gpus_assign_by_slurm(struct jt_job_gpus *gpus, const char *names, const char *slurm_conf,
                                 struct jt_recorder *recorder, int64_t now);
/* pids is sorted. Without it, the call reads no device, and notes only what was read for other reasons. */
void jt_job_gpus_note(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder,
                      int64_t now);
