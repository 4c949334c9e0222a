/* job_verdict.h: what a job's document says in words. */
#pragma once

#include "model/run/job.h"

/* { grade, text, advice }: whether it was a good use of the machine, and what to change first. */
json_t *jt_job_verdict(const struct jt_job_summary *job);
/* Sentences on how to read the figures, and why they differ from the scheduler's. */
json_t *jt_job_notes(const struct jt_job_summary *job);
/* Why the samples of one of its runs were not used, or NULL. */
const char *jt_job_set_aside(const struct jt_job_summary *job);
