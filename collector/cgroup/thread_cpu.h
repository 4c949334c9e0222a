/* thread_cpu.h: a job's CPU time on each of its hardware threads. Version 1 counts it. Version 2 does not, so there
 * the node's own counts are used, for those intervals in which they add up to the job's. */
#pragma once

#include "collector/cgroup/cgroup.h"
#include "collector/jobs/node.h"

/* Starts as { 0 }. */
struct jt_thread_cpu {
    struct jt_cpu_share {
        unsigned cpu;
        int64_t seen_us, total_us;
    } * shares;
    size_t count;
    int64_t job_us;
};

/* totals holds the last samples, from which the counts go on. */
void jt_thread_cpu_choose(struct jt_thread_cpu *threads, const struct jt_cpuset *set,
                          const struct jt_series *totals);
/* job_us is the cgroup's CPU time now. */
void jt_thread_cpu_note(struct jt_thread_cpu *threads, struct jt_node_context *node, const struct jt_cgroup *cgroup,
                        int64_t job_us, struct jt_recorder *recorder);
void jt_thread_cpu_free(struct jt_thread_cpu *threads);
