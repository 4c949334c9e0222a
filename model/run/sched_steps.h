/* sched_steps.h: a job's steps as the scheduler recorded them. A record holds them as one compact text, which is
 * stored and exported as it is: docs/internals/formats.md describes it. */
#pragma once

#include "model/run/sched_record.h"

/* This is the order of the stored values, so a new field goes at the end. */
#define JT_SCHED_STEP_FIELDS(FIELD) \
    FIELD(id, TEXT) /* without the job's: 0, batch, extern */ \
    FIELD(name, TEXT) \
    FIELD(state, TEXT) \
    FIELD(started_at, TIME) \
    FIELD(ended_at, TIME) \
    FIELD(exit_code, COUNT) \
    FIELD(exit_signal, COUNT) \
    FIELD(tasks, COUNT) \
    FIELD(nodes, COUNT) /* this and the next three were allocated to it */ \
    FIELD(cpus, COUNT) \
    FIELD(gpus, COUNT) \
    FIELD(memory_bytes, COUNT) \
    FIELD(measured, COUNT) /* 0 if the source has a place for its usage and that is empty; 1 if it is filled */ \
    FIELD(cpu_us, COUNT) \
    FIELD(max_rss_bytes, COUNT)   /* the peak of its largest task */ \
    FIELD(ave_rss_bytes, COUNT)   /* the mean of its tasks' peaks */ \
    FIELD(total_rss_bytes, COUNT) /* this and the rest are sums over its tasks, as in TRESUsageInTot */ \
    FIELD(disk_read_bytes, COUNT) \
    FIELD(joules, COUNT) \
    FIELD(gpu_percent, COUNT) /* 100 for each busy GPU */ \
    FIELD(gpu_memory_bytes, COUNT)
struct jt_sched_step {
    JT_SCHED_STEP_FIELDS(JT_MEMBER)
};
extern const struct jt_field jt_sched_step_fields[];

/* Collects the steps of one record. Starts as { 0 }. */
struct jt_sched_steps {
    struct jt_buffer text;
    int64_t omitted, most_tasks;
};
/* Borrows the step. From the first step that would pass the limit on, steps are only counted. */
void jt_sched_steps_add(struct jt_sched_steps *steps, const struct jt_sched_step *step);
/* Hands the steps to a record that has none, and leaves `steps` empty. */
void jt_sched_steps_move(struct jt_sched_steps *steps, struct jt_sched_record *record);
void jt_sched_steps_free(struct jt_sched_steps *steps);

/* Reads the step at *cursor, which starts as a record's steps, and moves on. The step must be initialised, and its
 * earlier texts are freed. Returns false at the end, where the step is left blank. */
bool jt_sched_steps_next(const char **cursor, struct jt_sched_step *step);
