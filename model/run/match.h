/* match.h: which samples belong to which run, and what a run held, going by what its nodes saw. */
#pragma once

#include "model/run/sched_record.h"
#include "record/observation.h"

/* Starts as { 0 }. slices[i] belong to runs.items[i], ordered by host; they borrow the observations. */
struct jt_matches {
    struct jt_sched_records runs;
    struct jt_slices *slices;
    size_t strays; /* observations from a host that the scheduler's run of that time does not list */
};

/* Takes over the merged records of one raw id. Gives each finished observation to the run on its host that
 * it overlaps most, cut where it spans several. Those that no run explains become inferred runs. */
void jt_match(struct jt_matches *matches, struct jt_sched_records *merged,
              const struct jt_observations *observations, const char *owner);
void jt_matches_free(struct jt_matches *matches);

/* Of slices that are ordered by host, those of one host. It borrows them, and may be empty. */
struct jt_slices jt_slices_of_host(const struct jt_slices *slices, const char *host);

/* Any number may be unknown. */
struct jt_holding {
    int64_t cpus, cores, gpus, memory_bytes;
    int64_t quota_ppm; /* of a CPU, where a quota allows less than the cpuset; cpus is that, rounded up */
    bool whole_node;
};
/* Ranks that share a host, or a cgroup that came back, do not count its CPUs twice. */
struct jt_holding jt_infer_holding(const struct jt_slices *host_slices);
