/* allowance.h: the CPUs that this process may use. */
#pragma once

#include "record/event.h"

/* Sets the facts about CPUs from the affinity mask and the tightest cgroup quota, rounded up; or from cpus, unless
 * that is unknown. */
void jt_allowance_describe(const char *sysfs_root, const char *cgroup_root, int64_t cpus, struct jt_event *facts);
