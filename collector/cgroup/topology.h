/* topology.h: this node's hardware threads and cores. */
#pragma once

#include "lib/base/cpuset.h"
#include "record/event.h"

/* Sets cpus, cores, cpuset and node_cpus for a job that may use `set`. sysfs may leave cores unknown. */
void jt_topology_describe(const char *sysfs_root, const struct jt_cpuset *set, struct jt_event *facts);
bool jt_topology_online(const char *sysfs_root, struct jt_cpuset *set); /* adds the node's threads */
/* With no cpuset, the scheduler's count of CPUs stands for that share of the node's threads and cores. */
void jt_topology_share_out(const char *sysfs_root, struct jt_event *facts);
