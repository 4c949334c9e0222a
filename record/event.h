/* event.h: what a node knows about a job besides samples, as the JSON body of a record. Each event holds all
 * that was known at its time, so the loss of one costs nothing. */
#pragma once

#include "lib/base/fields.h"
#include "record/record.h"

struct jt_event {
    bool ended; /* the job has left the host, and its last sample is out */
    bool joins; /* a self run that forms one run with others of its id and time */
    char *user, *account, *partition, *name;
    int64_t uid;
    int64_t cpus, cores; /* hardware threads that the job may use here, and the cores they belong to */
    char *cpuset;        /* which threads, as "0-3,8" */
    int64_t node_cpus;
    int64_t memory_limit_bytes;
    int64_t gpus;
    char *gpu_addresses; /* comma list; a series' device number is a place in it */
    char *gpu_type;
    int64_t gpu_memory_bytes; /* the capacity of each, if they are alike */
    bool gpu_shares_memory;   /* an APU: device allocations come out of the host's memory */
    int64_t interval_ms;      /* the longest planned time between samples */
    int64_t exit_code, exit_signal;
    char *scheduler;       /* "slurm", "pbs" or "container" */
    int64_t cpu_quota_ppm; /* millionths of a CPU, where a quota allows less than `cpus` */
    int64_t rank;          /* the MPI rank that a self run wraps */
    char *steps;           /* comma lists that only grow, since series name places in them */
    char *programs;        /* executables' names, with any comma replaced */
    bool exact;            /* a hook handed over the final counters */
    bool io_partial;       /* processes ended before their I/O could be read, so the totals are lower bounds */
};
extern const struct jt_field jt_event_fields[];

void jt_event_write(struct jt_buffer *out, const struct jt_subject *subject, int64_t at,
                    const struct jt_event *event);
/* On success the caller ends the event with jt_fields_free. */
int jt_event_read(const struct jt_record *record, struct jt_event *event, struct jt_error *err);
