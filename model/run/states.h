/* states.h: a run's state has Slurm's name, in lower case, whatever the scheduler. */
#pragma once

#include "lib/base/error.h"

/* The constant name of the state that a person typed, in any case; or NULL. */
const char *jt_state_name(const char *typed, struct jt_error *err);
