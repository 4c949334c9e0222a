/* pbs_groups.h: the processes of PBS jobs that have no cgroups. */
#pragma once

#include "collector/jobs/node.h"

/* Starts as { 0 }. */
struct jt_pbs_groups {
    struct jt_pbs_group {
        char *raw_id;
        int64_t uid;
        struct jt_pids pids; /* sorted; the caller may take them */
    } * items;               /* by raw id */
    size_t count;
    struct jt_pbs_process *processes;
    size_t process_count;
};

/* Makes a group for each job that PBS has on this node, and finds its processes. A process can only count for a job
 * of its own user. It stays with the job that it was first given to; a new one follows the task that is its
 * session, then its parent, then its session's first process, and only then its PBS_JOBID. */
void jt_pbs_groups_refresh(struct jt_pbs_groups *groups, const struct jt_node_context *node);
struct jt_pbs_group *jt_pbs_group_of(const struct jt_pbs_groups *groups, const char *raw_id); /* or NULL */
void jt_pbs_groups_free(struct jt_pbs_groups *groups);
