/* job_state.h: what job.c, which opens a job and carries it over a restart, shares with job_sample.c, which reads
 * it. */
#pragma once

#include "collector/cgroup/thread_cpu.h"
#include "collector/jobs/job.h"
#include "collector/jobs/job_facts.h"
#include "collector/jobs/steps.h"

struct jt_job {
    struct jt_node_context *node;
    enum jt_job_kind kind;
    struct jt_cgroup cgroup;
    struct jt_recorder recorder;
    struct jt_series flushed; /* the last point of each column */
    struct jt_buffer checkpoint;
    struct jt_job_facts facts;
    struct jt_steps steps;
    struct jt_thread_cpu threads;
    struct jt_job_devices *devices;
    struct jt_pids pids;
    struct jt_sample states;        /* of its threads, as a sample last found them */
    struct jt_sample highest, base; /* base: what a container had counted before we came */
    int64_t judged_peak, judged_kills, io_covers_peak, node_oom_kills;
    int64_t heard_at;                                /* monotonic: the last reading or report */
    int64_t sample_at, seldom_at, processes_read_at; /* monotonic */
    int64_t processes_cost_us;
    int64_t cache, cache_when_read, system_us_when_read; /* the last two: when the processes were read */
    bool sees_storage;
};

void jt_job_read_facts(struct jt_job *job);
void jt_job_sample(struct jt_job *job, int64_t now, bool thorough);
/* A container is older than its run, which counts from now. */
void jt_job_set_base(struct jt_job *job, bool resumed);
/* What is noted after the last reading, such as a step's totals, must not make the job look longer. */
void jt_job_date_back(struct jt_job *job);
