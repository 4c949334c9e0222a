#include "collector/jobs/job_state.h"

#include <stdlib.h>

#include "collector/jobs/checkpoint.h"
#include "collector/jobs/prolog.h"
#include "collector/process/process_io.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "record/chunk.h"
#include "record/recorder.h"

const char *const jt_scheduler_names[] = { "slurm", "pbs", "container" };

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
    jt_rounding_keep(&recorder->exact, &earlier->series);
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
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++) {
        job->base.of[metric] = jt_series_last(&earlier->series, JT_KEPT_BASE + metric, 0);
        job->highest.of[metric] = jt_add(jt_series_last(&earlier->series, metric, 0), job->base.of[metric]);
    }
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
    job->highest = job->base = job->states = jt_sample_unknown();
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
        jt_job_set_base(job, earlier);
    if (found->seen_at)
        jt_job_read_facts(job);
    else if (job->cgroup.version)
        jt_job_sample(job, jt_monotonic_ms(), true);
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
    for (unsigned metric = 0; metric < JT_SAMPLE_SLOTS; metric++)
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
    jt_job_date_back(job);
    jt_recorder_flush(&job->recorder, records);
    write_checkpoint(job);
    if (job->facts.note_read)
        jt_prolog_keep(job->node->settings->text[JT_SET_HOOK_DIR], &job->recorder.subject);
}

const struct jt_buffer *jt_job_checkpoint(const struct jt_job *job)
{
    return &job->checkpoint;
}
