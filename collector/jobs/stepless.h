/* stepless.h: Slurm jobs that hold this node but have no process on it. From Slurm 25.05, such a job has no cgroup
 * that counts CPU time on cgroup v1. Unless it is found another way, an idle node looks like a silent one. */
#pragma once

#include "collector/jobs/node.h"
#include "lib/base/text.h"

/* Adds their paths beneath the cgroup root, sorted. */
void jt_stepless_search(const struct jt_node_context *node, struct jt_strings *paths);
bool jt_is_stepless(const struct jt_node_context *node, const char *path);
