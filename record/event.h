/* event.h: what a node knows about a job besides samples, as the JSON body of a record. Each event holds all
 * that was known at its time, so the loss of one costs nothing. */
#pragma once

#include "record/members.h"
#include "record/record.h"

#define JT_DISOWNED_GPU "-" /* in place of an address: the GPU was not the job's after all, nor are its samples */

#define JT_EVENT_FIELDS(FIELD) \
    FIELD(ended, FLAG) /* the job has left the host, and its last sample is out */ \
    FIELD(joins, FLAG) /* a self run that forms one run with others of its id and time */ \
    FIELD(user, TEXT) \
    FIELD(account, TEXT) \
    FIELD(partition, TEXT) \
    FIELD(name, TEXT) \
    FIELD(uid, COUNT) \
    FIELD(cpus, COUNT)  /* hardware threads that the job may use here */ \
    FIELD(cores, COUNT) /* the cores that those belong to */ \
    FIELD(cpuset, TEXT) /* which threads, as "0-3,8" */ \
    FIELD(node_cpus, COUNT) \
    FIELD(memory_limit_bytes, COUNT) \
    FIELD(gpus, COUNT) \
    FIELD(gpu_addresses, TEXT) /* comma list; a series' device number is a place in it */ \
    FIELD(gpu_doubt, TEXT)     /* why the job may have been given other GPUs than those */ \
    FIELD(gpu_type, TEXT) \
    FIELD(gpu_memory_bytes, COUNT) /* the capacity of each, if they are alike */ \
    FIELD(gpu_shares_memory, FLAG) /* an APU: device allocations come out of the host's memory */ \
    FIELD(interval_ms, COUNT)      /* the longest planned time between samples */ \
    FIELD(exit_code, COUNT) \
    FIELD(exit_signal, COUNT) \
    FIELD(scheduler, TEXT)      /* "slurm", "pbs" or "container" */ \
    FIELD(cpu_quota_ppm, COUNT) /* millionths of a CPU, where a quota allows less than `cpus` */ \
    FIELD(rank, COUNT)          /* the MPI rank that a self run wraps */ \
    FIELD(steps, TEXT)          /* a comma list that only grows, since series name places in it */ \
    FIELD(programs, TEXT)       /* the same for executables' names, with any comma replaced */ \
    FIELD(has_lustre, FLAG)     /* it was mounted when the job began */ \
    FIELD(exact, FLAG)          /* a hook handed over the final counters */ \
    FIELD(left_running, FLAG)   /* a process of a self run outlived its command */ \
    FIELD(io_partial, FLAG)     /* processes ended before their I/O could be read, so the totals are lower bounds */
struct jt_event {
    JT_EVENT_FIELDS(JT_MEMBER)
};
extern const struct jt_field jt_event_fields[];

void jt_event_write(struct jt_buffer *out, const struct jt_subject *subject, int64_t at,
                    const struct jt_event *event);
/* On success the caller ends the event with jt_fields_free. */
int jt_event_read(const struct jt_record *record, struct jt_event *event, struct jt_error *err);
