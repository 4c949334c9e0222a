/* infer.h: what a run held, going by what its nodes saw. */
#pragma once

#include "model/run/sched_record.h"
#include "record/observation.h"

/* Any number may be unknown. */
struct jt_holding {
    int64_t cpus, cores, gpus, memory_bytes;
    int64_t
        quota_ppm; /* millionths of a CPU, where a quota allows less than the cpuset; cpus is that, rounded up */
    bool whole_node;
};

/* Of slices that are ordered by host, those of one host. It borrows them, and may be empty. */
struct jt_slices jt_slices_of_host(const struct jt_slices *slices, const char *host);
/* Ranks that share a host, or a cgroup that came back, do not count its CPUs twice. */
struct jt_holding jt_infer_holding(const struct jt_slices *host_slices);
/* Fills a blank statement from at least one slice, ordered by host. owner is "" for a scheduler's job. */
void jt_infer_sched_record(struct jt_sched_record *statement, const struct jt_slices *slices, const char *owner);
