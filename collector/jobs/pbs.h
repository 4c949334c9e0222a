/* pbs.h: what can be learnt from the files of PBS's node daemon, which only root writes. PBS is never
 * called. Returned strings belong to the caller. */
#pragma once

#include "collector/jobs/node.h"

/* pbs_home, or else what pbs.conf says; NULL if PBS is not installed. */
char *jt_pbs_home(const struct jt_settings *settings);
char *jt_pbs_jobs_directory(const struct jt_node_context *node);
/* "123[4].server" is "123[4]", as in the imported logs. NULL if it is no job's id. */
char *jt_pbs_raw_id(const char *id);
/* The uid of the job's script, which only its first node has. Or unknown. */
int64_t jt_pbs_owner(const struct jt_node_context *node, const char *raw_id);
/* The GPUs that PBS's cgroups hook assigned, or NULL. */
char *jt_pbs_gpus(const struct jt_node_context *node, const char *raw_id);
