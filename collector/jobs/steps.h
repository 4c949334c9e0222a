/* steps.h: a job's processes, step by step. A Slurm step's slurmstepd inherits the figures of the tasks that it
 * reaps, so the step's I/O is complete if slurmstepd is read, or reports, after its tasks have ended. A job of any
 * other kind is one nameless step with no slurmstepd. */
#pragma once

#include "collector/cgroup/cgroup.h"
#include "collector/jobs/hook_files.h"
#include "collector/jobs/node.h"
#include "collector/process/programs.h"

/* Columns that only a checkpoint has, from which the next collector carries on. They are never shipped. */
enum jt_checkpoint_column {
    JT_KEPT_CLOCK = 1000, /* the wall clock at boot, as it ran when the job was first seen */
    JT_KEPT_ENDED_CPU,    /* µs: the job's CPU time that no living step accounts for */
    JT_KEPT_UNREPORTED,   /* 1 if a step has ended without a report from a hook */
    JT_KEPT_BASE = 1100,  /* plus a metric: what a container had counted before the run began */
    JT_KEPT_STEP = 1200,  /* plus a metric: of the ended steps (device 0), or a living one (its place + 1) */
};
_Static_assert(JT_SAMPLE_SLOTS <= JT_KEPT_STEP - JT_KEPT_BASE, "a checkpoint has room for 100 metrics");

struct jt_steps;

/* Borrows the pointers. The cgroup has version 0 if there is none; `named` says that its children are steps.
 * earlier is a checkpoint's series, and may be empty. */
struct jt_steps *jt_steps_open(struct jt_node_context *node, struct jt_cgroup *cgroup, struct jt_recorder *recorder,
                               struct jt_programs *programs, bool named, const struct jt_series *earlier);
void jt_steps_close(struct jt_steps *steps);

/* Whether a step or task has come or gone since the last jt_steps_list. */
bool jt_steps_changed(const struct jt_steps *steps);
/* The cheap reading: which steps there are, their CPU time and their slurmstepd's I/O. */
void jt_steps_list(struct jt_steps *steps);
void jt_steps_read_memory(struct jt_steps *steps, bool with_kills);
/* If so, memory is read from the processes. pbs_cgroups may be set up without that controller. */
bool jt_steps_lack_memory_cgroup(const struct jt_steps *steps);
/* The expensive reading, of every process, in the two halves of a process set's. The first lists them in pids,
 * unless there is no cgroup: then pids are the processes. The second returns the gauges. */
void jt_steps_ask_processes(struct jt_steps *steps, struct jt_pids *pids, int64_t *cost_us);
struct jt_sample jt_steps_read_processes(struct jt_steps *steps);
void jt_steps_take_report(struct jt_steps *steps, const struct jt_hook_report *report);
/* Takes what a PBS job's ended tasks have used, which may be all that the job has. */
void jt_steps_take_tasks(struct jt_steps *steps, const struct jt_sample *used, bool is_all);

/* Adds up and forgets the steps that are known to be gone, or all, and sets io_partial if one ended unread. With
 * `all`, it also sets `exact` if a hook reported the end of every step. Call it only when the inbox has been
 * drained since the steps were listed. Returns whether there were any. */
bool jt_steps_retire(struct jt_steps *steps, bool all);
/* Whether any I/O is, or may be, missing from the totals. */
bool jt_steps_may_lack_io(const struct jt_steps *steps);
struct jt_sample jt_steps_total(const struct jt_steps *steps);
void jt_steps_checkpoint(const struct jt_steps *steps, int64_t job_cpu_us, int64_t at, struct jt_series *kept);

/* What a cgroup must have needed at its peak, from its highest need and cache so far, the kernel's peak and its
 * storage traffic; unknown if that is no more than was sampled. docs/internals/sampling.md gives the limits. */
int64_t jt_memory_spike(const struct jt_sample *highest);
