/* layouts.h: where Slurm and PBS put their jobs' cgroups, and which job a cgroup is. Neither is ever called. */
#pragma once

#include "collector/jobs/job.h"

enum jt_path_role { JT_PATH_OTHER, JT_PATH_ABOVE_JOBS, JT_PATH_JOB };

/* Judges a path beneath the cgroup root by its names alone. For a job, sets found's kind and uid. */
enum jt_path_role jt_layout_role(const struct jt_node_context *node, const char *path, struct jt_found_job *found);
/* The raw id of the job whose cgroup `found` has open, for the caller to free. NULL if it cannot be told yet. */
char *jt_layout_raw_id(const struct jt_node_context *node, const char *path, const struct jt_found_job *found);
