/* step_totals.h: what the steps of one Slurm job add up to. docs/internals/readers.md has the rules. */
#pragma once

#include "model/run/sched_record.h"

struct jt_sched_step;

/* Memory that is held at one time. The least and the most are equal where the source gives the amount. */
struct jt_step_load {
    int64_t least, most, gpu_memory;
};

/* Starts as { 0 }. It takes 64 bytes for each step that has a memory figure, up to a limit. */
struct jt_step_totals {
    struct jt_step_change *changes; /* where a step starts or ends */
    size_t count, room;
    struct jt_step_load throughout; /* of the steps that last as long as the job */
    struct jt_step_load untimed;    /* of those without times: the largest least, and the sums of the rest */
    int64_t largest_task_bytes, cpu_us, gpu_busy_ms, batch_cpus, batch_joules, extern_joules;
    int64_t launched_ms; /* how long the steps other than batch and extern lasted, added up */
    bool has_cpu, unbounded, killed, out_of_memory;
};

void jt_step_totals_add(struct jt_step_totals *totals, const struct jt_sched_step *step);
/* Sets the stated use of a finished run, whose allocation must have been read. job_cpu_us is the total in the job's
 * own row, and may be unknown. */
void jt_step_totals_state(struct jt_step_totals *totals, struct jt_sched_record *run, int64_t job_cpu_us);
void jt_step_totals_free(struct jt_step_totals *totals);
