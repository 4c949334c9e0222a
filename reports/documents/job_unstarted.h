/* job_unstarted.h: what a job's document says of the job, or of its tasks, having ended while pending. */
#pragma once

#include "model/run/run.h"

/* A job's runs, ordered by start, and its items of jt_runs.unstarted. One of the two may be empty. */
struct jt_job_records {
    const struct jt_run **runs, **unstarted;
    size_t run_count, unstarted_count;
};

/* As jt_job_to_json, which it is for a job that has only runs. */
json_t *jt_job_records_to_json(const struct jt_job_records *job, const struct jt_strings *sections);
