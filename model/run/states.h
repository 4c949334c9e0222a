/* states.h: a run's state has Slurm's name, in lower case, whatever the scheduler. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* The constant name of the state that a person typed, in any case; or NULL. */
const char *jt_state_name(const char *typed, struct jt_error *err);

enum jt_state_trait {
    JT_STATE_FAILED = 1,
    JT_STATE_TIMED_OUT = 2,
    JT_STATE_UNSUCCESSFUL = JT_STATE_FAILED | JT_STATE_TIMED_OUT, /* a cancelled or preempted run is neither */
    JT_STATE_NODE_FAILURE = 4, /* failed through a fault of a node, and not of the job */
    JT_STATE_INTERRUPTED = 8,  /* stopped early, by something other than a lack of memory or time */
    JT_STATE_CONTINUED = 16,   /* ended so that another run of the same job could follow */
    JT_STATE_ENDS_WAIT = 32,   /* a job can end so without having started */
};
bool jt_state_is(const char *state, enum jt_state_trait trait); /* false for NULL, or a name that is not known */
