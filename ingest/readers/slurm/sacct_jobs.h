/* sacct_jobs.h: job rows wait here for the step rows that follow them, which say what the job used. */
#pragma once

#include "ingest/readers/reader.h"
#include "ingest/readers/slurm/sacct_steps.h"

enum { JT_SACCT_JOBS_HELD = 64 };

struct jt_sacct_job {
    struct jt_sched_record statement;
    char *id, *evidence;
    int64_t line;
    struct jt_sacct_steps steps;
    bool ran;
};

/* Starts as { .reading = ... }. */
struct jt_sacct_jobs {
    struct jt_reading *reading;
    struct jt_sacct_job held[JT_SACCT_JOBS_HELD]; /* the oldest first */
    size_t count;
};

/* These two fail only if storing has. */
int jt_sacct_jobs_add(struct jt_sacct_jobs *jobs, const char *const fields[JT_SACCT_ANY_COUNT], int64_t line,
                      const char *evidence, struct jt_error *err);
int jt_sacct_jobs_flush(struct jt_sacct_jobs *jobs, struct jt_error *err);
/* Adds a line to the name in the last row, if that was a job's. */
void jt_sacct_jobs_extend_name(struct jt_sacct_jobs *jobs, const char *text);
void jt_sacct_jobs_free(struct jt_sacct_jobs *jobs);
