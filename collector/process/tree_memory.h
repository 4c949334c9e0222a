/* tree_memory.h: the memory that a tree of processes needs, with pages that several share counted once.
 *
 * Resident sizes are cheap to read but count a shared page in every process. Proportional sizes are right but cost
 * milliseconds per gigabyte. So the cheap ones are read often, and corrected by the last reading of the others. */
#pragma once

#include "collector/process/tree.h"

/* Starts as { 0 }. */
struct jt_tree_memory {
    int64_t shared_once;  /* shared memory, each page once, at the last correction */
    int64_t naive_then;   /* the plain sum of resident sizes then */
    int64_t corrected_at; /* monotonic */
};

/* After jt_tree_refresh. may_correct says that there is time for the dear reading. */
int64_t jt_tree_memory_need(struct jt_tree_memory *memory, struct jt_tree *tree, bool may_correct);
