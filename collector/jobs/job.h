/* job.h: one job on this node, from when it is found until it is gone. It only ever reads. */
#pragma once

#include "collector/cgroup/cgroup.h"
#include "collector/jobs/hook_files.h"
#include "collector/jobs/node.h"
#include "collector/jobs/pbs_tasks.h"
#include "record/observation.h"

struct jt_found_job {
    enum jt_job_kind kind;
    const char *raw_id;
    int64_t uid;
    uint64_t token;
    struct jt_cgroup cgroup; /* which the job takes over; of version 0 if there is none, or none any more */
    int64_t seen_at;         /* monotonic, for a job that is known only from a hook; else 0 */
    bool stepless;           /* see stepless.h: it uses nothing, for as long as it stays so */
};

struct jt_job;

/* earlier is what a collector before this one had counted, or NULL. */
struct jt_job *jt_job_open(struct jt_node_context *node, const struct jt_found_job *found,
                           const struct jt_observation *earlier);
void jt_job_close(struct jt_job *job);

const struct jt_recorder *jt_job_recorder(const struct jt_job *job);
const struct jt_cgroup *jt_job_cgroup(const struct jt_job *job);
/* For a job with no cgroup: says which processes are its own. Takes over the sorted list. */
void jt_job_set_pids(struct jt_job *job, struct jt_pids *pids);

/* Every second in a job's first 30 s, then once an interval, at instants that all jobs share. Monotonic. */
int64_t jt_job_due_at(const struct jt_job *job);
/* A sample has two halves, so that the processes of all jobs can be read at once in between. A thorough one reads
 * everything, whether it is due or not. Begin it only when the inbox has been drained. The second half does nothing
 * unless one has begun, and returns whether a step has ended, which a checkpoint should soon know. */
void jt_job_begin_sample(struct jt_job *job, bool thorough);
bool jt_job_end_sample(struct jt_job *job);
/* If a step or task has come or gone, reads the totals. Slurm removes those some 20 ms before the job's own cgroup,
 * which without a hook makes this the last chance. */
void jt_job_follow_steps(struct jt_job *job);
void jt_job_take_report(struct jt_job *job, const struct jt_hook_report *report);
void jt_job_take_tasks(struct jt_job *job, const struct jt_pbs_use *use);

/* Append records: what is new; or, as the job's last, all that is left. */
void jt_job_flush(struct jt_job *job, struct jt_buffer *records);
void jt_job_finish(struct jt_job *job, struct jt_buffer *records);
/* Records from which the next collector can carry on, as of the last flush. */
const struct jt_buffer *jt_job_checkpoint(const struct jt_job *job);
