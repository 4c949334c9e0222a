/* tree_gpus.h: the GPUs that a tree of processes was given or uses. A wrapper cannot tell who else is on the node,
 * so it leaves the node's own counters alone. */
#pragma once

#include "collector/devices.h"
#include "collector/wrap/tree.h"

struct jt_tree_gpus {
    struct jt_settings settings; /* borrows its texts */
    struct jt_series no_totals;
    struct jt_devices *devices;
    struct jt_job_devices *share;
    int64_t due_at; /* monotonic */
};

/* After the command has started: it must inherit nothing from a driver, and threads must take none of its signals.
 * gpus must stay where it is. */
void jt_tree_gpus_open(struct jt_tree_gpus *gpus, const struct jt_settings *settings, struct jt_recorder *recorder);
/* Call it as often as you like; without `sampling`, it looks once a second. */
void jt_tree_gpus_note(struct jt_tree_gpus *gpus, const struct jt_tree *tree, bool sampling,
                       struct jt_recorder *recorder);
void jt_tree_gpus_close(struct jt_tree_gpus *gpus);
