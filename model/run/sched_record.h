/* sched_record.h: what one source said about one run. Charges follow from records and rates alone. */
#pragma once

#include <stdint.h>

#include "lib/base/fields.h"
#include "lib/base/times.h"
#include "model/run/sources.h"

#define JT_RUN_LONGEST (3660 * JT_DAY)

/* A change alters a run instead of describing it, and happens at its started_at. PBS logs a suspension, a release
 * of nodes and Torque's requeue as records of their own, and an admin may correct a run. These names are stored. */
#define JT_CHANGE_SUSPEND "suspend"
#define JT_CHANGE_RESUME "resume"
#define JT_CHANGE_REQUEUE "requeue"
#define JT_CHANGE_PHASE_END "phase_end"     /* nodes are released; it has what was held until then */
#define JT_CHANGE_PHASE_START "phase_start" /* it has what is held from then on */
#define JT_CHANGE_PHASE_LAST "phase_last"   /* it has what was held at the end */
#define JT_CHANGE_CORRECTION "correction"   /* it names its run, and has only what is to change */

enum { JT_DOUBT_SUBMIT = 1, JT_DOUBT_START = 2, JT_DOUBT_END = 4 };

struct jt_sched_record {
    char *cluster, *raw_id;
    char *source;    /* see sources.h */
    char *job_id;    /* as people know it: 123, 123_4, 123+1 */
    char *parent_id; /* of the array or heterogeneous job */
    char *name, *user, *account, *partition, *qos, *reservation, *constraints;
    char *state; /* Slurm's names, in lower case */
    int64_t exit_code, exit_signal;
    int64_t submitted_at, started_at, ended_at; /* without ended_at the run is open */
    int64_t elapsed_ms, time_limit_ms;
    char *hosts; /* a host list */
    int64_t nodes, cpus, gpus, memory_bytes;
    char *gpu_types; /* comma list */
    /* What the scheduler itself measured; it stands in where no collector saw the run. */
    int64_t stated_cpu_us;
    int64_t stated_memory_bytes; /* the whole job's peak: the largest sum over the tasks of any one step */
    bool stated_oom;             /* a step was killed for lack of memory, whatever became of the job */
    int64_t walltime_ms;         /* PBS's own measure of the elapsed time, which the rates may charge by */
    /* The rest serves the merge, and is unknown in what comes out of it. */
    int64_t doubts;                 /* JT_DOUBT_ bits: local times in the hour that the clocks repeat */
    int64_t start_stamp, end_stamp; /* the PBS server's clock as it logged them, counted as if its zone were UTC */
    char *event;                    /* a JT_CHANGE_ name if this is a change, and not a run */
    char *reason, *author;          /* of a correction */
    int64_t corrected_start;        /* which run a correction is about */
};
extern const struct jt_field jt_sched_record_fields[];

/* Starts as { 0 }. */
struct jt_sched_records {
    struct jt_sched_record *items;
    size_t count;
};
struct jt_sched_record *jt_sched_records_push(struct jt_sched_records *list); /* every field unknown */
void jt_sched_records_free(struct jt_sched_records *list);

/* Refuses a record that cannot be stored or charged. */
int jt_sched_record_check(const struct jt_sched_record *record, struct jt_error *err);
