#include "model/run/states.h"

#include <errno.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

static const struct state {
    const char *name;
    unsigned traits;
} states[] = {
    { "running" },
    { "suspended" },
    { "completed" },
    { "failed", JT_STATE_FAILED | JT_STATE_INTERRUPTED | JT_STATE_ENDS_WAIT },
    { "out_of_memory", JT_STATE_FAILED },
    { "node_fail", JT_STATE_FAILED | JT_STATE_NODE_FAILURE | JT_STATE_INTERRUPTED | JT_STATE_ENDS_WAIT },
    { "boot_fail", JT_STATE_FAILED | JT_STATE_NODE_FAILURE | JT_STATE_INTERRUPTED | JT_STATE_ENDS_WAIT },
    { "timeout", JT_STATE_TIMED_OUT | JT_STATE_ENDS_WAIT },
    { "deadline", JT_STATE_TIMED_OUT | JT_STATE_ENDS_WAIT },
    { "cancelled", JT_STATE_INTERRUPTED | JT_STATE_ENDS_WAIT },
    { "preempted", JT_STATE_INTERRUPTED | JT_STATE_ENDS_WAIT },
    { "requeued", JT_STATE_CONTINUED },
    { "resizing", JT_STATE_CONTINUED },
    { "revoked" },
};

const char *jt_state_name(const char *typed, struct jt_error *err)
{
    for (size_t i = 0; i < JT_COUNT(states); i++)
        if (strcasecmp(typed, states[i].name) == 0)
            return states[i].name;
    jt_fail(err, EINVAL, "\"%s\" is not a job state", typed);
    jt_hint(err, "Use one of Slurm's, such as running, completed, failed, cancelled, timeout or node_fail.");
    return NULL;
}

bool jt_state_is(const char *state, enum jt_state_trait trait)
{
    for (size_t i = 0; i < JT_COUNT(states); i++)
        if (jt_text_equal(state, states[i].name))
            return states[i].traits & trait;
    return false;
}
