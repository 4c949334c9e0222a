/* job_findings.h: the findings of all of a job's runs together. */
#pragma once

#include "model/run/run.h"

/* One of each kind, with the hours at stake in all runs added up, and "runs": in how many it was raised. */
json_t *jt_job_findings(const struct jt_run *const *runs, size_t count);
