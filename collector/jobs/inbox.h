/* inbox.h: the reports that scheduler hooks leave in HOOK_DIR/HOSTNAME.inbox, which only root can enter. A hook
 * reads the counters itself and writes one file, so it never waits for the collector. docs/collector.md has the
 * format. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "record/metrics.h"

struct jt_report {
    char raw_id[JT_NAME_MAX + 1];
    char path[512]; /* of the job's cgroup, beneath the root */
    char step[64];  /* the child that it is about; "" for the job alone */
    int64_t inode, uid;
    int64_t at;       /* monotonic */
    bool last;        /* the step's tasks, or the job, have ended */
    bool left_behind; /* processes outlived the tasks, and their I/O is not in the step's */
    struct jt_sample job, of_step;
};

/* Makes the directory if need be, and tells the hooks that it is being read. The caller frees the path. */
char *jt_inbox_prepare(const char *hook_dir, struct jt_error *err);
bool jt_inbox_is_private(const char *directory, uid_t account); /* no link, and no other but root can write to it */
char *jt_inbox_path(const char *hook_dir);
/* Hands over each report, the oldest first, and removes it. */
void jt_inbox_drain(const char *path, void (*take)(void *context, const struct jt_report *report), void *context);
