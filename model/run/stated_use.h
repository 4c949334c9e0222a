/* stated_use.h: the scheduler's own totals stand in where the collectors did not see all of a finished run. */
#pragma once

#include "model/run/run.h"

/* After the run has been charged, and its nodes measured. */
void jt_use_what_was_stated(struct jt_run *run);
