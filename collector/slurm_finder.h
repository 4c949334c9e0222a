/* slurm_finder.h: finds Slurm's jobs by their cgroups, without calling Slurm. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct jt_found_job {
    int version;
    char *path;         /* as jt_cgroup_open takes it */
    const char *raw_id; /* points into path */
    int64_t uid;        /* unknown on version 2 */
};

/* Starts as { 0 }. */
struct jt_found_jobs {
    struct jt_found_job *items;
    size_t count;
};

/* Lists this host's jobs, and has inotify_fd watch every folder in which one can appear. */
void jt_slurm_find(const char *cgroup_root, const char *host, int inotify_fd, struct jt_found_jobs *jobs);
void jt_found_jobs_free(struct jt_found_jobs *jobs);
