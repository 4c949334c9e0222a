/* slurm_gpus.h: which GPU an index of Slurm's means. It is a place in Slurm's own list, which need not have all of
 * the node's GPUs, nor have them in PCI order. */
#pragma once

#include "collector/device/node_gpus.h"

/* Replaces Slurm's indices among the names with those of PCI order. Returns 1 if that cannot be done yet, and -1 if
 * the result would not be certain. */
int jt_slurm_gpus_translate(struct jt_gpus *gpus, const char *slurm_conf, struct jt_strings *names, int64_t now,
                            struct jt_error *err);
/* For --check. It waits for the driver. */
void jt_slurm_gpus_describe(struct jt_gpus *gpus, struct jt_buffer *text);
