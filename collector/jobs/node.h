/* node.h: what the jobs of one node share: the mounts, the devices, and inotify with an owner for each watch. */
#pragma once

#include <sys/inotify.h>

#include "collector/device/devices.h"
#include "collector/process/huge_pages.h"

enum jt_job_kind { JT_SLURM_JOB, JT_PBS_JOB, JT_CONTAINER_JOB };
extern const char *const jt_scheduler_names[]; /* by kind */

struct jt_node_context {
    const struct jt_settings *settings;
    int cgroup_version;
    int proc; /* the proc mount */
    bool in_container;
    char *pbs_home;                    /* NULL without PBS */
    struct jt_pbs_tasks *pbs_tasks;    /* likewise; it is the job list's */
    bool pbs_has_cgroups, pbs_watched; /* the second: its directory of jobs can be watched */
    struct jt_devices *devices;
    struct {
        int fd; /* -1 without inotify; watches then do nothing */
        void *tree;
        bool lacking; /* a watch could not be had, so changes may pass unnoticed */
    } watches;
    bool steps_changed;              /* inotify has reported on some job's steps */
    struct jt_buffer cpu_rows;       /* /proc/stat, of which one reading serves all jobs */
    int64_t cpu_rows_at;             /* monotonic */
    int64_t oom_kills, oom_kills_at; /* likewise, from /proc/vmstat */
    struct jt_huge_pages huge_pages;
    bool cgroups_count_huge_pages;
};

/* Borrows settings. Close the node even if this fails. */
int jt_node_context_open(struct jt_node_context *node, const struct jt_settings *settings, struct jt_error *err);
void jt_node_context_close(struct jt_node_context *node);

#define JT_WATCH_DIRECTORIES (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

/* Lives in its owner, which ends it before it moves or goes. */
struct jt_watch {
    int number; /* 0 unless it has begun */
    void (*on_event)(void *owner, unsigned mask, const char *name);
    void *owner;
};

/* Does nothing if the watch has begun already. */
void jt_watch_begin(struct jt_node_context *node, struct jt_watch *watch, const char *path, unsigned mask);
/* The kernel does not drop the watch of a removed cgroup by itself. */
void jt_watch_end(struct jt_node_context *node, struct jt_watch *watch);
/* Calls the owners for all that has happened. Returns false if events were lost. */
bool jt_watches_deliver(struct jt_node_context *node);

/* Samples, searches and shipments fall on the same instants, so that the collector wakes once for them. */
static inline int64_t jt_next_multiple(int64_t now, int64_t period)
{
    return (now / period + 1) * period;
}
