/* sacct_jobs.h: gathers the rows of sacct's text into jobs with their steps, and passes those on. */
#pragma once

#include "ingest/readers/slurm/sacct_match.h"

/* Borrows both. The layout may change between rows. */
struct jt_sacct_jobs *jt_sacct_jobs_new(struct jt_reading *reading, const struct jt_sacct_layout *layout);
void jt_sacct_jobs_free(struct jt_sacct_jobs *jobs);

int jt_sacct_jobs_add_row(struct jt_sacct_jobs *jobs, struct jt_sacct_match *match, int64_t line,
                          const char *evidence, struct jt_error *err);
/* Adds a line to the name in the last row, if that was a job's. */
void jt_sacct_jobs_extend_name(struct jt_sacct_jobs *jobs, const char *line);
/* Says which rows were passed over in silence, and fails if that was all of them. */
int jt_sacct_jobs_check(const struct jt_sacct_jobs *jobs, int64_t set_aside, struct jt_error *err);
int jt_sacct_jobs_flush(struct jt_sacct_jobs *jobs, struct jt_error *err);
