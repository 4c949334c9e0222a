/* tree_gpus.h: the GPUs that a tree of processes was given or uses. A wrapper cannot tell who else is on the node,
 * so of all that devices.h offers it reads only these. */
#pragma once

#include "collector/device/job_gpus.h"
#include "collector/process/tree.h"

struct jt_tree_gpus {
    struct jt_gpus node;
    struct jt_job_gpus share;
    struct jt_series no_totals;
    int64_t due_at; /* monotonic */
};

/* Call it after the command has started, which must inherit nothing from a driver. Borrows settings. gpus must stay
 * where it is. */
void jt_tree_gpus_open(struct jt_tree_gpus *gpus, const struct jt_settings *settings, struct jt_recorder *recorder);
/* Call it as often as you like; without `sampling`, it looks once a second. */
void jt_tree_gpus_note(struct jt_tree_gpus *gpus, const struct jt_tree *tree, bool sampling,
                       struct jt_recorder *recorder);
void jt_tree_gpus_close(struct jt_tree_gpus *gpus);
