/* job_sample.c: what is read of a job, and when. */
#include "collector/jobs/job_state.h"

#include <stdlib.h>
#include <time.h>

#include "collector/process/process_io.h"
#include "lib/base/file.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

#define YOUTH (30 * JT_SECOND)
/* The processes, and what changes slowly, are read at every sixth sample, and in a job's youth whenever its age has
 * grown by half. In between, the processes are read if the job seems to be doing I/O, for at most one part in
 * STEADY_BUDGET of a core. */
enum { SELDOM = 6, STEADY_BUDGET = 50000, BUSY_BUDGET = 100 };
#define IO_SIGN_SYSTEM_US (JT_MILLION / 10)
#define IO_SIGN_CACHE (16 * JT_MIB)

static void note(struct jt_job *job, const struct jt_sample *seen)
{
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++) {
        int64_t value = seen->of[metric];
        bool storage = metric == JT_IO_READ || metric == JT_IO_WRITE;
        if (!jt_known(value))
            continue;
        job->highest.of[metric] = jt_max(job->highest.of[metric], value);
        if (storage && !job->sees_storage) /* it still says how much page cache there may be: GPFS has its own */
            continue;
        if (!jt_is_gauge(metric)) /* it may have several sources, of which the highest is right */
            value = jt_max(job->highest.of[metric] - jt_or(job->base.of[metric], 0), 0);
        jt_recorder_note(&job->recorder, metric, 0, value);
    }
}

static void note_steps(struct jt_job *job)
{
    struct jt_sample total = jt_steps_total(&job->steps);
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++) {
        bool cpu = metric == JT_CPU_USED || metric == JT_CPU_SYSTEM;
        if (!jt_metrics[metric].process_io && metric != JT_OOM_KILLS && !(cpu && !job->cgroup.version))
            total.of[metric] = JT_UNKNOWN;
    }
    note(job, &total);
}

static bool read_cpu(struct jt_job *job)
{
    struct jt_sample seen = jt_sample_unknown();
    if (job->cgroup.version && !jt_cgroup_read_cpu(&job->cgroup, &seen))
        return false;
    note(job, &seen);
    job->heard_at = jt_monotonic_ms();
    return true;
}

static void read_memory(struct jt_job *job, bool with_stalls)
{
    struct jt_sample seen = jt_sample_unknown();
    if (!job->cgroup.version)
        return;
    jt_cgroup_read_memory(&job->cgroup, &seen);
    if (with_stalls)
        jt_cgroup_read_stalls(&job->cgroup, &seen);
    job->cache = jt_or(seen.of[JT_MEMORY_CACHE], 0);
    note(job, &seen);
}

/* Not the wall clock: on a busy node, waiting for a CPU must not count as a cost. */
static int64_t own_cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * JT_MILLION + used.tv_nsec / 1000;
}

/* Returns the gauges, of which it has noted only memory. */
static struct jt_sample read_processes(struct jt_job *job)
{
    int64_t began = own_cpu_us();
    if (job->cgroup.version) {
        free(job->pids.items);
        job->pids = (struct jt_pids){ 0 };
    }
    struct jt_sample gauges = jt_steps_read_processes(&job->steps, &job->pids), memory = jt_sample_unknown();
    memory.of[JT_MEMORY_NEED] = gauges.of[JT_MEMORY_NEED];
    note(job, &memory);
    if (!job->processes_read_at)
        jt_programs_resume(&job->steps.programs, &job->flushed);
    job->io_covers_peak = job->highest.of[JT_MEMORY_BOUND];
    job->cache_when_read = job->cache;
    job->system_us_when_read = jt_or(job->highest.of[JT_CPU_SYSTEM], 0);
    job->processes_read_at = jt_monotonic_ms();
    job->processes_cost_us = own_cpu_us() - began;
    gauges.of[JT_MEMORY_NEED] = JT_UNKNOWN;
    return gauges;
}

static void list_processes(struct jt_job *job)
{
    free(job->pids.items);
    job->pids = (struct jt_pids){ 0 };
    jt_cgroup_child_pids(&job->cgroup, ".", &job->pids);
}

static bool can_afford_processes(const struct jt_job *job, int64_t budget)
{
    return (jt_monotonic_ms() - job->processes_read_at + 1) * 1000 >= job->processes_cost_us * budget;
}

/* Moving data takes time in the kernel, or changes the page cache. */
static bool seems_to_do_io(const struct jt_job *job)
{
    return jt_or(job->highest.of[JT_CPU_SYSTEM], 0) - job->system_us_when_read >= IO_SIGN_SYSTEM_US ||
           llabs(job->cache - job->cache_when_read) >= IO_SIGN_CACHE;
}

static bool may_have_spiked(const struct jt_job *job)
{
    return job->kind != JT_CONTAINER_JOB && job->highest.of[JT_MEMORY_BOUND] > job->judged_peak &&
           !jt_steps_in_doubt(&job->steps) && jt_known(jt_memory_spike(&job->highest));
}

/* Cache that the I/O counters do not know of yet would pass for need, so they must be newer than the peak. */
static void note_spike(struct jt_job *job)
{
    struct jt_sample spike = jt_sample_unknown();
    if (job->io_covers_peak < job->highest.of[JT_MEMORY_BOUND] || !may_have_spiked(job))
        return;
    spike.of[JT_MEMORY_NEED] = jt_memory_spike(&job->highest);
    job->judged_peak = job->highest.of[JT_MEMORY_BOUND];
    note(job, &spike);
}

/* The kernel drops cache before it kills, so a job that was killed at its limit needed all of it. */
static void note_kill(struct jt_job *job)
{
    struct jt_sample needed = jt_sample_unknown();
    int64_t limit = job->recorder.facts.memory_limit_bytes, peak = job->highest.of[JT_MEMORY_BOUND];
    if (job->highest.of[JT_OOM_KILLS] <= jt_max(job->judged_kills, job->base.of[JT_OOM_KILLS]) ||
        !jt_known(limit) || peak < limit - limit / 100)
        return;
    needed.of[JT_MEMORY_NEED] = peak;
    job->judged_kills = job->highest.of[JT_OOM_KILLS];
    note(job, &needed);
}

void jt_job_read_facts(struct jt_job *job)
{
    if (jt_job_facts_read(&job->facts, job->node, job->kind, &job->cgroup, job->devices, &job->recorder))
        jt_thread_cpu_choose(&job->threads, &job->facts.cpuset, &job->flushed);
}

static void read_thread_cpu(struct jt_job *job)
{
    if (job->threads.count && job->cgroup.version)
        jt_thread_cpu_note(&job->threads, job->node, &job->cgroup, job->highest.of[JT_CPU_USED], &job->recorder);
}

/* Version 1 makes a search for a job's kills dear, so it is left out until the node's own count has moved. */
static bool node_has_killed(struct jt_job *job)
{
    struct jt_node_context *node = job->node;
    if (job->cgroup.version != 1 || !job->cgroup.keeps_files)
        return true;
    if (jt_monotonic_ms() - node->oom_kills_at > JT_SECOND) {
        char text[8192];
        jt_file_peek(node->proc, "vmstat", text, sizeof text);
        node->oom_kills = jt_keyed_number(text, "oom_kill ");
        node->oom_kills_at = jt_monotonic_ms();
    }
    bool moved = !jt_known(node->oom_kills) || node->oom_kills != job->node_oom_kills;
    job->node_oom_kills = node->oom_kills;
    return moved;
}

static int64_t next_beat(int64_t now, int64_t period)
{
    return (now / period + 1) * period;
}

void jt_job_date_back(struct jt_job *job)
{
    job->recorder.read_at = job->heard_at + job->recorder.clock_offset;
}

void jt_job_sample(struct jt_job *job, int64_t now, bool thorough)
{
    int64_t age = now - job->recorder.began;
    bool young = age < YOUTH, slow = thorough || now >= job->seldom_at;
    int64_t period = young ? JT_SECOND : job->recorder.facts.interval_ms;
    job->sample_at = next_beat(now, period);
    if (slow) {
        job->seldom_at =
            age + age / 2 < YOUTH ? now + age / 2 : next_beat(now, SELDOM * job->recorder.facts.interval_ms);
        jt_cgroup_look_again(&job->cgroup);
    }
    if (!read_cpu(job))
        return;
    read_memory(job, true);
    bool processes = slow || !job->cgroup.version || may_have_spiked(job) ||
                     (seems_to_do_io(job) && can_afford_processes(job, STEADY_BUDGET));
    if (processes)
        jt_steps_glance(&job->steps);
    if (slow) {
        jt_job_read_facts(job);
        jt_steps_read_memory(&job->steps, node_has_killed(job) || thorough);
        read_thread_cpu(job);
    }
    /* Threads are counted only on the beat: when a step comes or goes, they are not as they usually are. */
    if (processes)
        job->states = read_processes(job);
    else if (jt_job_devices_need_pids(job->devices))
        list_processes(job);
    note(job, &job->states);
    note_steps(job);
    note_spike(job);
    note_kill(job);
    jt_job_devices_note(job->devices, &job->pids, &job->recorder);
    if (processes) /* again, since the sample takes the time of its last reading */
        read_cpu(job);
    jt_job_date_back(job);
    jt_recorder_sample(&job->recorder);
}

int64_t jt_job_due_at(const struct jt_job *job)
{
    return job->sample_at;
}

bool jt_job_tick(struct jt_job *job, bool thorough)
{
    bool step_ended = jt_steps_retire(&job->steps, false);
    jt_job_sample(job, jt_monotonic_ms(), thorough);
    return step_ended;
}

void jt_job_attend(struct jt_job *job)
{
    if (!job->steps.stirred)
        return;
    jt_cgroup_look_again(&job->cgroup);
    bool here = read_cpu(job);
    jt_steps_glance(&job->steps); /* even if the job is gone, its keepers may not be */
    if (here) {
        read_memory(job, true);
        jt_steps_read_memory(&job->steps, true);
    }
    if (here && can_afford_processes(job, BUSY_BUDGET)) {
        read_processes(job);
        jt_job_read_facts(job);
        if (job->cgroup.version == 1)
            read_thread_cpu(job);
        jt_job_devices_note(job->devices, &job->pids, &job->recorder);
    }
    note_steps(job);
}

void jt_job_take_report(struct jt_job *job, const struct jt_report *report)
{
    bool unwatched = !job->cgroup.version;
    jt_steps_take_report(&job->steps, report);
    note(job, &report->job);
    note_steps(job);
    job->heard_at = jt_max(job->heard_at, report->at);
    if (unwatched) { /* the reports are all the samples that it will get */
        jt_job_date_back(job);
        jt_recorder_sample(&job->recorder);
    }
}

void jt_job_set_base(struct jt_job *job, bool resumed)
{
    read_cpu(job);
    read_memory(job, true);
    jt_steps_read_memory(&job->steps, true);
    read_processes(job);
    note_steps(job);
    for (unsigned metric = 0; !resumed && metric < JT_SAMPLE_SLOTS; metric++)
        job->base.of[metric] = jt_is_gauge(metric) ? JT_UNKNOWN : job->highest.of[metric];
    job->steps.programs = (struct jt_programs){ 0 };
    jt_programs_resume(&job->steps.programs, &job->flushed);
    jt_series_free(&job->recorder.latest);
}

void jt_job_finish(struct jt_job *job, struct jt_buffer *records)
{
    struct jt_event *facts = &job->recorder.facts;
    jt_steps_glance(&job->steps);
    if (job->kind != JT_CONTAINER_JOB) /* whose processes are still there, and have just been read */
        jt_steps_retire(&job->steps, true);
    note_steps(job);
    /* If every step's I/O is whole, it covers any peak. */
    job->io_covers_peak = job->highest.of[JT_MEMORY_BOUND];
    note_spike(job);
    note_kill(job);
    /* The devices outlive the cgroup, but what they count is the job's only if its end is fresh. */
    if (job->cgroup.version && jt_monotonic_ms() - job->heard_at < JT_SECOND)
        jt_job_devices_note(job->devices, &(struct jt_pids){ 0 }, &job->recorder);
    facts->exact = job->steps.hooked && !job->steps.unhooked;
    jt_job_date_back(job);
    jt_recorder_finish(&job->recorder, records);
}
