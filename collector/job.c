#include "collector/job.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collector/checkpoint.h"
#include "collector/job_facts.h"
#include "collector/process_io.h"
#include "collector/prolog.h"
#include "collector/steps.h"
#include "collector/thread_cpu.h"
#include "common/chunk.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/times.h"
#include "common/units.h"

#define YOUTH (30 * JT_SECOND)
/* The processes, and what changes slowly, are read at every sixth sample, and in a job's youth whenever its age has
 * grown by half. In between, the processes are read if the job seems to be doing I/O, for at most one part in
 * STEADY_BUDGET of a core. */
enum { SELDOM = 6, STEADY_BUDGET = 50000, BUSY_BUDGET = 100 };
#define IO_SIGN_SYSTEM_US (JT_MILLION / 10)
#define IO_SIGN_CACHE (16 * JT_MIB)

const char *const jt_scheduler_names[] = { "slurm", "pbs", "container" };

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
    struct jt_counters states;        /* of its threads, as a sample last found them */
    struct jt_counters highest, base; /* base: what a container had counted before we came */
    int64_t judged_peak, judged_kills, io_covers_peak, node_oom_kills;
    int64_t heard_at;                                /* monotonic: the last reading or report */
    int64_t sample_at, seldom_at, processes_read_at; /* monotonic */
    int64_t processes_cost_us;
    int64_t cache, cache_when_read, system_us_when_read; /* the last two: when the processes were read */
    bool sees_storage;
};

static void note(struct jt_job *job, const struct jt_counters *seen)
{
    for (unsigned metric = 0; metric < JT_COUNTER_SLOTS; metric++) {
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
    struct jt_counters total = jt_steps_total(&job->steps);
    for (unsigned metric = 0; metric < JT_COUNTER_SLOTS; metric++) {
        bool cpu = metric == JT_CPU_USED || metric == JT_CPU_SYSTEM;
        if (!jt_is_io_counter(metric) && metric != JT_OOM_KILLS && !(cpu && !job->cgroup.version))
            total.of[metric] = JT_UNKNOWN;
    }
    note(job, &total);
}

static bool read_cpu(struct jt_job *job)
{
    struct jt_counters seen = jt_counters_unknown();
    if (job->cgroup.version && !jt_cgroup_read_cpu(&job->cgroup, &seen))
        return false;
    note(job, &seen);
    job->heard_at = jt_monotonic_ms();
    return true;
}

static void read_memory(struct jt_job *job, bool with_stalls)
{
    struct jt_counters seen = jt_counters_unknown();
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
static struct jt_counters read_processes(struct jt_job *job)
{
    int64_t began = own_cpu_us();
    if (job->cgroup.version) {
        free(job->pids.items);
        job->pids = (struct jt_pids){ 0 };
    }
    struct jt_counters gauges = jt_steps_read_processes(&job->steps, &job->pids), memory = jt_counters_unknown();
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
    struct jt_counters spike = jt_counters_unknown();
    if (job->io_covers_peak < job->highest.of[JT_MEMORY_BOUND] || !may_have_spiked(job))
        return;
    spike.of[JT_MEMORY_NEED] = jt_memory_spike(&job->highest);
    job->judged_peak = job->highest.of[JT_MEMORY_BOUND];
    note(job, &spike);
}

/* The kernel drops cache before it kills, so a job that was killed at its limit needed all of it. */
static void note_kill(struct jt_job *job)
{
    struct jt_counters needed = jt_counters_unknown();
    int64_t limit = job->recorder.facts.memory_limit_bytes, peak = job->highest.of[JT_MEMORY_BOUND];
    if (job->highest.of[JT_OOM_KILLS] <= jt_max(job->judged_kills, job->base.of[JT_OOM_KILLS]) ||
        !jt_known(limit) || peak < limit - limit / 100)
        return;
    needed.of[JT_MEMORY_NEED] = peak;
    job->judged_kills = job->highest.of[JT_OOM_KILLS];
    note(job, &needed);
}

static void read_facts(struct jt_job *job)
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

/* What is noted after the last reading, such as a step's totals, must not make the job look longer. */
static void date_back(struct jt_job *job)
{
    job->recorder.read_at = job->heard_at + job->recorder.clock_offset;
}

static void sample(struct jt_job *job, int64_t now, bool thorough)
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
        read_facts(job);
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
    date_back(job);
    jt_recorder_sample(&job->recorder);
}

int64_t jt_job_due_at(const struct jt_job *job)
{
    return job->sample_at;
}

bool jt_job_tick(struct jt_job *job, bool thorough)
{
    bool step_ended = jt_steps_retire(&job->steps, false);
    sample(job, jt_monotonic_ms(), thorough);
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
        read_facts(job);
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
        date_back(job);
        jt_recorder_sample(&job->recorder);
    }
}

static void remember(struct jt_series *flushed, const struct jt_series *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        const struct jt_column *column = &samples->columns[i];
        const struct jt_column *kept = jt_series_find(flushed, column->metric, column->device);
        struct jt_point last = column->points[column->count - 1];
        if (kept)
            kept->points[0] = last;
        else if (column->metric < JT_KEPT_CLOCK)
            jt_series_add(flushed, column->metric, column->device, last.at, last.value);
    }
}

static void resume(struct jt_job *job, const struct jt_observation *earlier)
{
    struct jt_recorder *recorder = &job->recorder;
    remember(&job->flushed, &earlier->series);
    recorder->facts.steps = jt_strdup(earlier->facts.steps);
    recorder->facts.programs = jt_strdup(earlier->facts.programs);
    recorder->facts.gpu_addresses = jt_strdup(earlier->facts.gpu_addresses);
    recorder->facts.io_partial = earlier->facts.io_partial;
    /* The clock may have been set since, but the job keeps the one that it began with. */
    recorder->clock_offset = jt_or(jt_series_last(&earlier->series, JT_KEPT_CLOCK, 0), recorder->clock_offset);
    recorder->read_at = recorder->sampled_at = earlier->last_at;
    job->heard_at = earlier->last_at - recorder->clock_offset;
    job->judged_peak = jt_series_last(&earlier->series, JT_MEMORY_BOUND, 0);
    job->judged_kills = jt_or(jt_series_last(&earlier->series, JT_OOM_KILLS, 0), 0);
    for (unsigned metric = 0; metric < JT_COUNTER_SLOTS; metric++) {
        job->base.of[metric] = jt_series_last(&earlier->series, JT_KEPT_BASE + metric, 0);
        job->highest.of[metric] = jt_add(jt_series_last(&earlier->series, metric, 0), job->base.of[metric]);
    }
}

/* A container is older than its run, which counts from now. */
static void set_base(struct jt_job *job, bool resumed)
{
    read_cpu(job);
    read_memory(job, true);
    jt_steps_read_memory(&job->steps, true);
    read_processes(job);
    note_steps(job);
    for (unsigned metric = 0; !resumed && metric < JT_COUNTER_SLOTS; metric++)
        job->base.of[metric] = jt_is_gauge(metric) ? JT_UNKNOWN : job->highest.of[metric];
    job->steps.programs = (struct jt_programs){ 0 };
    jt_programs_resume(&job->steps.programs, &job->flushed);
    jt_series_free(&job->recorder.latest);
}

struct jt_job *jt_job_open(struct jt_node_context *node, const struct jt_found_job *found,
                           const struct jt_observation *earlier)
{
    const struct jt_settings *settings = node->settings;
    const struct jt_series none = { 0 };
    struct jt_subject subject = { .self = found->kind == JT_CONTAINER_JOB, .token = found->token };
    struct jt_job *job = jt_alloc(1, sizeof *job);
    struct jt_recorder *recorder = &job->recorder;
    *job = (struct jt_job){ node, found->kind, found->cgroup, .heard_at = found->seen_at };
    job->highest = job->base = job->states = jt_counters_unknown();
    job->sees_storage = jt_io_sees_storage(settings->text[JT_SET_PROC_ROOT]); /* GPFS mounts late in a boot */
    jt_subject_set(&subject, settings->text[JT_SET_CLUSTER], found->raw_id, settings->text[JT_SET_HOST]);
    jt_recorder_init(recorder, &subject, settings->number[JT_SET_INTERVAL]);
    recorder->facts.uid = found->uid;
    recorder->facts.joins = subject.self;
    recorder->facts.scheduler = jt_strdup(jt_scheduler_names[found->kind]);
    if (found->seen_at)
        recorder->sampled_at = found->seen_at + recorder->clock_offset - 1;
    if (earlier)
        resume(job, earlier);
    job->devices = jt_job_devices_open(node->devices, &job->flushed);
    jt_steps_open(&job->steps, node, &job->cgroup, recorder, found->kind == JT_SLURM_JOB,
                  earlier ? &earlier->series : &none);
    if (subject.self)
        set_base(job, earlier);
    if (found->seen_at)
        read_facts(job);
    else if (job->cgroup.version)
        sample(job, jt_monotonic_ms(), true);
    return job;
}

void jt_job_close(struct jt_job *job)
{
    jt_job_devices_close(job->devices);
    jt_steps_close(&job->steps);
    jt_thread_cpu_free(&job->threads);
    jt_series_free(&job->flushed);
    jt_buffer_free(&job->checkpoint);
    jt_recorder_free(&job->recorder);
    jt_cgroup_close(&job->cgroup);
    free(job->pids.items);
    free(job);
}

const struct jt_recorder *jt_job_recorder(const struct jt_job *job)
{
    return &job->recorder;
}

const struct jt_cgroup *jt_job_cgroup(const struct jt_job *job)
{
    return &job->cgroup;
}

void jt_job_set_pids(struct jt_job *job, struct jt_pids *pids)
{
    free(job->pids.items);
    job->pids = *pids;
    *pids = (struct jt_pids){ 0 };
}

static void write_checkpoint(struct jt_job *job)
{
    const struct jt_recorder *recorder = &job->recorder;
    struct jt_series kept = { 0 };
    int64_t at = recorder->sampled_at;
    jt_series_add(&kept, JT_KEPT_CLOCK, 0, at, recorder->clock_offset);
    for (unsigned metric = 0; metric < JT_COUNTER_SLOTS; metric++)
        jt_series_add(&kept, JT_KEPT_BASE + metric, 0, at, job->base.of[metric]);
    jt_steps_checkpoint(&job->steps, jt_or(job->highest.of[JT_CPU_USED], 0), at, &kept);
    for (size_t i = 0; i < job->flushed.count; i++) {
        const struct jt_column *column = &job->flushed.columns[i];
        jt_series_add(&kept, column->metric, column->device, column->points[0].at, column->points[0].value);
    }
    job->checkpoint.size = 0;
    jt_chunk_write(&job->checkpoint, &recorder->subject, &kept);
    jt_event_write(&job->checkpoint, &recorder->subject, at, &recorder->facts);
    jt_series_free(&kept);
}

void jt_job_flush(struct jt_job *job, struct jt_buffer *records)
{
    remember(&job->flushed, &job->recorder.samples);
    date_back(job);
    jt_recorder_flush(&job->recorder, records);
    write_checkpoint(job);
    if (job->facts.note_read)
        jt_prolog_keep(job->node->settings->text[JT_SET_HOOK_DIR], &job->recorder.subject);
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
    date_back(job);
    jt_recorder_finish(&job->recorder, records);
}

const struct jt_buffer *jt_job_checkpoint(const struct jt_job *job)
{
    return &job->checkpoint;
}
