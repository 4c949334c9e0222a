#include "model/run/states.h"

#include <errno.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

enum { FAILED = 1, TIMED_OUT = 2, NODE_FAILURE = 4, INTERRUPTED = 8, CONTINUED = 16 };

static const struct state {
    const char *name;
    unsigned traits;
} states[] = {
    { "running" },
    { "suspended" },
    { "completed" },
    { "failed", FAILED | INTERRUPTED },
    { "out_of_memory", FAILED },
    { "node_fail", FAILED | NODE_FAILURE | INTERRUPTED },
    { "boot_fail", FAILED | NODE_FAILURE | INTERRUPTED },
    { "timeout", TIMED_OUT },
    { "deadline", TIMED_OUT },
    { "cancelled", INTERRUPTED },
    { "preempted", INTERRUPTED },
    { "requeued", CONTINUED },
    { "resizing", CONTINUED },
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

static unsigned traits_of(const char *state)
{
    for (size_t i = 0; i < JT_COUNT(states); i++)
        if (jt_text_equal(state, states[i].name))
            return states[i].traits;
    return 0;
}

bool jt_state_is_failed(const char *state)
{
    return traits_of(state) & FAILED;
}

bool jt_state_is_timed_out(const char *state)
{
    return traits_of(state) & TIMED_OUT;
}

bool jt_state_is_unsuccessful(const char *state)
{
    return traits_of(state) & (FAILED | TIMED_OUT);
}

bool jt_state_is_node_failure(const char *state)
{
    return traits_of(state) & NODE_FAILURE;
}

bool jt_state_is_interrupted(const char *state)
{
    return traits_of(state) & INTERRUPTED;
}

bool jt_state_is_continued(const char *state)
{
    return traits_of(state) & CONTINUED;
}
