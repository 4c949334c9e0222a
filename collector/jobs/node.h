/* node.h: what the jobs of one node share. */
#pragma once

#include "collector/device/devices.h"
#include "collector/jobs/watches.h"

struct jt_node_context {
    const struct jt_settings *settings;
    int cgroup_version;
    int proc; /* the proc mount */
    char *pbs_home;
    struct jt_devices *devices;
    struct jt_watches watches;
    bool stirred;                    /* some job has news from inotify */
    struct jt_buffer cpu_rows;       /* /proc/stat, which one reading serves for all jobs */
    int64_t cpu_rows_at;             /* monotonic */
    int64_t oom_kills, oom_kills_at; /* likewise, from /proc/vmstat */
};
