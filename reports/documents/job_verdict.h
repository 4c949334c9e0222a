/* job_verdict.h: what a job's document says in words. Both read its figures and findings. */
#pragma once

#include "model/run/run.h"

/* { grade, text, advice }: whether it was a good use of the machine, and what to change first. */
json_t *jt_job_verdict(const json_t *job, const struct jt_run *const *runs, size_t count);
/* Sentences on how to read the figures, and why they differ from the scheduler's. */
json_t *jt_job_notes(const json_t *job, const struct jt_run *const *runs, size_t count);
