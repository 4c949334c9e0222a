/* steps.h: a job's processes, step by step. Slurm's slurmstepd, a step's keeper, inherits the figures of the tasks
 * that it reaps, so the step's I/O is whole if the keeper is read, or reports, after its tasks have ended. A job of
 * any other kind is one nameless step with no keeper. */
#pragma once

#include "collector/cgroup/cgroup.h"
#include "collector/jobs/inbox.h"
#include "collector/jobs/node.h"
#include "collector/process/process_set.h"

struct jt_steps {
    struct jt_node_context *node;
    struct jt_cgroup *cgroup; /* of version 0 if there is none */
    struct jt_recorder *recorder;
    bool named; /* the cgroup's children are steps */
    struct jt_step **items;
    size_t count;
    struct jt_watch watch;
    bool stirred;
    struct jt_programs programs;
    struct jt_sample ended;
    int64_t others_cpu_us, others_kills; /* of ended steps that share the last place */
    int64_t unseen_cpu_us;               /* used by steps that came and went while no collector looked */
    bool hooked, unhooked;               /* some step's end was reported by a hook; some step's was not */
};

/* Borrows the pointers. earlier is a checkpoint's series, and may be empty. */
void jt_steps_open(struct jt_steps *steps, struct jt_node_context *node, struct jt_cgroup *cgroup,
                   struct jt_recorder *recorder, bool named, const struct jt_series *earlier);
void jt_steps_close(struct jt_steps *steps);

/* The cheap look: which steps there are, their CPU time and their keepers' I/O. */
void jt_steps_glance(struct jt_steps *steps);
void jt_steps_read_memory(struct jt_steps *steps, bool with_kills);
/* The dear look, at every process. Lists them in pids, unless there is no cgroup: then pids are the processes.
 * Returns the gauges. */
struct jt_sample jt_steps_read_processes(struct jt_steps *steps, struct jt_pids *pids);
void jt_steps_take_report(struct jt_steps *steps, const struct jt_report *report);

/* Closes the books of the steps that are known to be gone, or of all, and sets io_partial if one ended unread. Call
 * it only when the inbox has been drained since. Returns whether there were any. */
bool jt_steps_retire(struct jt_steps *steps, bool all);
/* Whether any I/O is, or may be, missing from the totals. */
bool jt_steps_in_doubt(const struct jt_steps *steps);
struct jt_sample jt_steps_total(const struct jt_steps *steps);
void jt_steps_checkpoint(const struct jt_steps *steps, int64_t job_cpu_us, int64_t at, struct jt_series *kept);

/* What a cgroup must have needed at its peak, from its highest need and cache so far, the kernel's peak and its
 * storage traffic; unknown if that is no news. docs/collector.md gives the limits. */
int64_t jt_memory_spike(const struct jt_sample *highest);
