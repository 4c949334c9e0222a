/* gres_conf.h: what Slurm's files say of this node's GPUs. They may lie on a network file system, so a thread reads
 * them. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

struct jt_gres_conf {
    /* The order of Slurm's indices: without AutoDetect, with AutoDetect=nvidia, and with any other. */
    enum jt_gres_order { JT_AS_LISTED, JT_BY_FILE, JT_BY_ADDRESS } order;
    struct jt_strings files; /* one for each GPU; none if AutoDetect chooses them */
    int64_t count;           /* unknown if slurm.conf does not give this node any */
    bool constrained;        /* a job can open only the GPUs that it was given */
    bool no_consume;         /* jobs get GPUs without being told which */
    bool failed;
    struct jt_error problem;
};

/* Starts as { 0 }. */
struct jt_gres_cache {
    struct gres_reading *running, *last;
};

/* slurm_conf is NULL for the usual places. The result is at most a few minutes old, unless the files have stopped
 * answering, and holds until the next call. It is NULL while a first reading takes more than a moment. */
const struct jt_gres_conf *jt_gres_conf_get(struct jt_gres_cache *cache, const char *slurm_conf, const char *node,
                                            int64_t now);
void jt_gres_cache_free(struct jt_gres_cache *cache);

/* Whether it is a GPU's own device file, unlike /dev/kfd or /dev/nvidiactl. */
bool jt_is_gpu_file(const char *path);
