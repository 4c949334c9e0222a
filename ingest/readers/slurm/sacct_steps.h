/* sacct_steps.h: what a job used, from its row of sacct text and the rows of its steps. */
#pragma once

#include "ingest/readers/slurm/sacct_row.h"

/* Starts once the job's row has been converted. */
struct jt_sacct_steps {
    int64_t count, job_cpu_us, cpu_us;
};

struct jt_sacct_steps jt_sacct_steps_start(const char *const job[JT_SACCT_ANY_COUNT]);
/* Whether the id is of the job, or of one of its steps. */
bool jt_sacct_step_is_of(const char *step_id, const char *job_id);
/* Keeps the run's stated use up to date. */
void jt_sacct_steps_add(struct jt_sacct_steps *steps, struct jt_sched_record *run,
                        const char *const step[JT_SACCT_ANY_COUNT]);
/* After the last step, if any. */
void jt_sacct_steps_finish(const struct jt_sacct_steps *steps, struct jt_sched_record *run);
