/* pbs_groups.h: sorts processes into PBS jobs where those have no cgroups. A process can only ever count for a job
 * of its own user. Among those, it stays with the job that it was first given to; a new one follows its parent,
 * then its session, and only then its PBS_JOBID. */
#pragma once

#include "collector/jobs/node.h"
#include "collector/process/pids.h"

/* Starts as { 0 }. */
struct jt_pbs_groups {
    struct jt_pbs_group {
        char *raw_id;
        int64_t uid;
        struct jt_pids pids; /* sorted; the caller may take them */
    } * items;               /* by raw id */
    size_t count;
    struct jt_pbs_member *members;
    size_t member_count;
};

/* Makes a group for each job that PBS has on this node, and finds its processes. */
void jt_pbs_groups_refresh(struct jt_pbs_groups *groups, const struct jt_node_context *node);
struct jt_pbs_group *jt_pbs_group_of(const struct jt_pbs_groups *groups, const char *raw_id); /* or NULL */
void jt_pbs_groups_free(struct jt_pbs_groups *groups);
