/* pbs.h: what can be learnt from the files of PBS's node daemon, which only root writes, and from the processes of
 * jobs that have no cgroups. PBS is never called. Returned strings belong to the caller. */
#pragma once

#include "collector/jobs/node.h"

/* pbs_home, or else what pbs.conf says; NULL if PBS is not installed. */
char *jt_pbs_home(const struct jt_settings *settings);
char *jt_pbs_jobs_directory(const struct jt_node_context *node);
/* "123[4].server" is "123[4]", as in the imported logs. NULL if it is no job's id. */
char *jt_pbs_raw_id(const char *id);
/* The uid in the hook's note, or else that of the job's script, which only its first node has. Or unknown. */
int64_t jt_pbs_owner(const struct jt_node_context *node, const char *raw_id);
/* The GPUs that PBS's cgroups hook assigned, or NULL. */
char *jt_pbs_gpus(const struct jt_node_context *node, const char *raw_id);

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
 * of its own user. It stays with the job that it was first given to; a new one follows its parent, then its
 * session, and only then its PBS_JOBID. */
void jt_pbs_groups_refresh(struct jt_pbs_groups *groups, const struct jt_node_context *node);
struct jt_pbs_group *jt_pbs_group_of(const struct jt_pbs_groups *groups, const char *raw_id); /* or NULL */
void jt_pbs_groups_free(struct jt_pbs_groups *groups);
