/* job_facts.h: whose a job is, and what it was given. Schedulers set limits just after they make a cgroup, and
 * change them when a job is resized, so these are read again from time to time. */
#pragma once

#include "collector/jobs/job.h"

/* Starts as { 0 }. */
struct jt_job_facts {
    struct jt_cpuset cpuset;
    bool note_read, gpus_known;
};

/* Returns whether the cpuset has changed. */
bool jt_job_facts_read(struct jt_job_facts *known, const struct jt_node_context *node, enum jt_job_kind kind,
                       struct jt_cgroup *cgroup, struct jt_job_devices *devices, struct jt_recorder *recorder);
