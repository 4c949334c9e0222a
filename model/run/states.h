/* states.h: a run's state has Slurm's name, in lower case, whatever the scheduler. The functions that take a state
 * accept NULL and names that they do not know. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* The constant name of the state that a person typed, in any case; or NULL. */
const char *jt_state_name(const char *typed, struct jt_error *err);

/* The next two define "failed" and "timed out". The schema's rollups name the same states. */
bool jt_state_is_failed(const char *state);
bool jt_state_is_timed_out(const char *state);
/* Failed or timed out. A run that was cancelled or preempted is neither. */
bool jt_state_is_unsuccessful(const char *state);
/* Failed through a fault of a node, and not of the job. */
bool jt_state_is_node_failure(const char *state);
/* Stopped before its work was done, by something other than a lack of memory or time. */
bool jt_state_is_interrupted(const char *state);
/* Ended so that another run of the same job could follow. */
bool jt_state_is_continued(const char *state);
