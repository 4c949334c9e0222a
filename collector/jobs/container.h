/* container.h: the collector's own cgroup, which in a container is the container's. */
#pragma once

#include "collector/cgroup/cgroup.h"
#include "collector/jobs/node.h"

/* Close the cgroup even if this fails. */
int jt_container_open(const struct jt_node_context *node, struct jt_cgroup *cgroup, struct jt_error *err);
