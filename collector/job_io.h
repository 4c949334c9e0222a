/* job_io.h: a job's I/O. Each step counts with the highest sum that its processes have shown: slurmstepd inherits
 * the figures of the tasks that it reaps, so that sum is the step's total. */
#pragma once

#include "collector/process_io.h"

struct jt_job_io {
    struct jt_step_io {
        char *name;
        struct jt_io highest;
    } * steps;
    size_t step_count;
    struct jt_io of_ended_steps;
    struct jt_io resumed; /* what an earlier collector had counted, until the first reading */
    bool sees_storage, any;
};

/* totals holds an earlier collector's last samples, and may be empty. */
void jt_job_io_init(struct jt_job_io *io, const struct jt_series *totals);
/* Also adds the job's processes to pids. */
void jt_job_io_note(struct jt_job_io *io, const struct jt_cgroup *cgroup, struct jt_pids *pids,
                    struct jt_recorder *recorder);
/* Adds what the samples do not tell the next collector: the part of the totals that ended steps account for. */
void jt_job_io_checkpoint(const struct jt_job_io *io, int64_t at, struct jt_series *totals);
void jt_job_io_free(struct jt_job_io *io);
