/* child.h: the wrapped command as a child that cannot tell the difference. One per process. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "collector/process/tree.h"
#include "lib/base/error.h"

struct jt_child {
    pid_t pid;
    bool ended;
    int status;                /* as from wait, once ended */
    struct jt_cpu_time reaped; /* of everything that we have waited for, orphans included */
    int64_t highest_resident;
    sigset_t caught, old_mask;
    struct sigaction old_child_action;
};

/* Makes this process a subreaper, and starts argv. errnum is that of the failed fork or exec. */
int jt_child_start(struct jt_child *child, char *const argv[], struct jt_error *err);
/* Waits up to wait_ms or until the command ends, meanwhile reaping orphans and passing signals on. What the
 * tree's strangers used does not count. */
void jt_child_wait(struct jt_child *child, int64_t wait_ms, struct jt_tree *tree);
/* Ends the subreaping, and puts signals back as they were. */
void jt_child_release(struct jt_child *child);
