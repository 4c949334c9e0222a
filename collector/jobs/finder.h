/* finder.h: where Slurm, PBS and containers put a job's cgroup, which job a cgroup is, and which cgroups have come
 * or gone. No scheduler is ever called. */
#pragma once

#include "collector/jobs/job.h"

struct jt_finder;

/* Watches every directory in which a job's cgroup can appear. Borrows node. */
struct jt_finder *jt_finder_open(struct jt_node_context *node);
void jt_finder_close(struct jt_finder *finder);
bool jt_finder_has_changes(const struct jt_finder *finder);
/* Adds to paths the job cgroups that have come or gone since the last call. With `everything`, it adds all that are
 * there, and is right even if inotify has missed something. */
void jt_finder_search(struct jt_finder *finder, bool everything, struct jt_strings *paths);

/* Judges a path beneath the cgroup root by its names alone. For a job, sets found's kind and uid. */
bool jt_is_job_path(const struct jt_node_context *node, const char *path, struct jt_found_job *found);
/* The raw id of the job whose cgroup `found` has open, for the caller to free. NULL if it cannot be told yet. */
char *jt_found_raw_id(const struct jt_node_context *node, const char *path, const struct jt_found_job *found);
/* Fails if Slurm keeps this node's jobs under another name than the setting host, so that none would be found. */
int jt_check_node_name(const struct jt_node_context *node, struct jt_error *err);
/* Opens the collector's own cgroup, which in a container is the container's. On failure it is left closed. */
int jt_container_open(const struct jt_node_context *node, struct jt_cgroup *cgroup, struct jt_error *err);
