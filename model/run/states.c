#include "model/run/states.h"

#include <errno.h>
#include <strings.h>

#include "lib/base/memory.h"

static const char *const states[] = { "running",  "suspended", "completed", "cancelled",    "failed",
                                      "timeout",  "node_fail", "preempted", "boot_fail",    "deadline",
                                      "requeued", "resizing",  "revoked",   "out_of_memory" };

const char *jt_state_name(const char *typed, struct jt_error *err)
{
    for (size_t i = 0; i < JT_COUNT(states); i++)
        if (strcasecmp(typed, states[i]) == 0)
            return states[i];
    jt_fail(err, EINVAL, "\"%s\" is not a job state", typed);
    jt_hint(err, "Use one of Slurm's, such as running, completed, failed, cancelled, timeout or node_fail.");
    return NULL;
}
