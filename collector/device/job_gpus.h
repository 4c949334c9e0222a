/* job_gpus.h: the GPUs of one job, and the running totals of their use. */
#pragma once

#include "collector/device/gpus.h"

/* Starts as { .node, .earlier }. */
struct jt_job_gpus {
    struct jt_gpus *node;
    const struct jt_series *earlier;
    struct jt_job_gpu *first; /* a list, in the order of the series' device numbers */
    bool joined, searching, assigned;
    bool wants_all; /* and the node's list is not known yet */
    bool waiting;   /* for the driver to say which GPU a name means */
};
void jt_job_gpus_free(struct jt_job_gpus *gpus);

/* See jt_job_devices_assign. A GPU that cannot be found counts, unmeasured. */
void jt_job_gpus_assign(struct jt_job_gpus *gpus, const char *names, struct jt_recorder *recorder, int64_t now);
/* Without pids, it reads no device, and notes only what was read for other reasons. */
void jt_job_gpus_note(struct jt_job_gpus *gpus, const struct jt_pids *pids, struct jt_recorder *recorder,
                      int64_t now);
