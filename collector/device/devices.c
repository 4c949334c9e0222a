#include "collector/device/devices.h"

#include <string.h>

#include "collector/device/sampler.h"
#include "collector/device/slurm_gpus.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

#define SEARCH_AGAIN (5 * JT_MINUTE) /* for mounts and ports that come later */
#define ANSWER_WAIT 500              /* ms */

static const struct jt_sampler_kind *const kinds[] = { &jt_gpfs,       &jt_lustre,   &jt_nfs,
                                                       &jt_infiniband, &jt_ethernet, &jt_rapl };
enum { SAMPLERS = JT_COUNT(kinds) };

struct jt_devices {
    const struct jt_settings *settings;
    struct jt_gpus *gpus;
    struct jt_sampler samplers[SAMPLERS];
    size_t jobs;
    int64_t shared_us, shared_until;
};

struct jt_job_devices {
    struct jt_devices *devices;
    int64_t began;
    int64_t shared_offset; /* from the node's shared time to the job's */
    struct jt_share columns[SAMPLERS][JT_SAMPLER_METERS];
    struct jt_job_gpus *gpus;
};

struct jt_devices *jt_devices_open(const struct jt_settings *settings)
{
    struct jt_devices *devices = jt_alloc(1, sizeof *devices);
    devices->settings = settings;
    devices->gpus = jt_gpus_new(settings, false);
    for (int i = 0; i < SAMPLERS; i++)
        devices->samplers[i] =
            (struct jt_sampler){ kinds[i], settings, .file = jt_kept_file(NULL), .read_at = JT_UNKNOWN };
    return devices;
}

void jt_devices_close(struct jt_devices *devices)
{
    if (!devices)
        return;
    for (struct jt_sampler *sampler = devices->samplers; sampler < devices->samplers + SAMPLERS; sampler++) {
        while (sampler->count)
            jt_sampler_sweep(sampler);
        free(sampler->channels);
        jt_kept_file_free(&sampler->file);
        if (sampler->pending)
            sampler->kind->cancel(sampler, false);
    }
    jt_gpus_free(devices->gpus);
    free(devices);
}

static int read_and_wait(struct jt_sampler *sampler, struct jt_error *err)
{
    for (;;) {
        int result = sampler->kind->read(sampler, jt_monotonic_ms(), err);
        if (result <= 0)
            return result;
        jt_sleep_ms(10);
    }
}

void jt_devices_describe(struct jt_devices *devices, struct jt_buffer *text)
{
    jt_gpus_describe(devices->settings, text);
    struct jt_devices *fresh = jt_devices_open(devices->settings);
    jt_slurm_gpus_describe(fresh->gpus, text);
    for (struct jt_sampler *sampler = fresh->samplers; sampler < fresh->samplers + SAMPLERS; sampler++) {
        struct jt_error err;
        if (sampler->kind->find(sampler, &err) < 0 || read_and_wait(sampler, &err) < 0)
            jt_buffer_printf(text, "%s: not measured: %s\n", sampler->kind->name, err.text);
        else
            jt_buffer_printf(text, "%s: %s\n", sampler->kind->name, sampler->kind->measures);
    }
    jt_devices_close(fresh);
}

void jt_devices_await(struct jt_devices *devices)
{
    jt_gpus_await(devices->gpus);
}

static void read_sampler(struct jt_sampler *sampler, int64_t now)
{
    struct jt_error err;
    bool answer = sampler->pending;
    int result = sampler->kind->read(sampler, now, &err);
    if (result >= 0 && !answer)
        sampler->read_at = now;
    if (result < 0) {
        jt_retry_later(&sampler->retry, now);
        sampler->search_at = 0;
        jt_error_prefix(&err, "%s is not measured", sampler->kind->name);
        jt_complain(&sampler->complaint, &err);
    } else if (!result) {
        sampler->retry = (struct jt_retry){ 0 };
        sampler->complaint = (struct jt_complaint){ 0 };
    }
}

static bool is_older(const struct jt_sampler *sampler, int64_t now, int64_t age)
{
    return !jt_known(sampler->read_at) || now - sampler->read_at >= age;
}

/* Reads each sampler whose last reading is at least that old. */
static void read_samplers(struct jt_devices *devices, int64_t now, int64_t age)
{
    for (struct jt_sampler *sampler = devices->samplers; sampler < devices->samplers + SAMPLERS; sampler++) {
        struct jt_error ignored;
        if (sampler->pending && now >= sampler->retry.at)
            read_sampler(sampler, now);
        if (sampler->pending || now < sampler->retry.at || !is_older(sampler, now, age))
            continue;
        if (now >= sampler->search_at) {
            sampler->present = sampler->kind->find(sampler, &ignored) == 0;
            sampler->search_at = now + SEARCH_AGAIN;
        }
        if (sampler->present)
            read_sampler(sampler, now);
    }
}

int64_t jt_devices_poll(struct jt_devices *devices, int64_t now)
{
    if (!devices->jobs)
        return JT_UNKNOWN;
    int64_t next = jt_gpus_poll(devices->gpus, now);
    for (struct jt_sampler *sampler = devices->samplers; sampler < devices->samplers + SAMPLERS; sampler++) {
        bool wraps = sampler->present && sampler->longest_gap && jt_known(sampler->read_at);
        if (now >= sampler->retry.at &&
            (sampler->pending || (wraps && is_older(sampler, now, sampler->longest_gap))))
            read_sampler(sampler, now);
        if (sampler->pending)
            next = jt_min(next, jt_max(now + ANSWER_WAIT, sampler->retry.at));
        if (wraps)
            next = jt_min(next, jt_max(sampler->read_at + sampler->longest_gap, sampler->retry.at));
    }
    return next;
}

/* For when the last job has left: what happens until the next reading is counted for nobody. */
static void pause_samplers(struct jt_devices *devices)
{
    for (struct jt_sampler *sampler = devices->samplers; sampler < devices->samplers + SAMPLERS; sampler++) {
        for (size_t i = 0; i < sampler->count; i++)
            memset(sampler->channels[i].counters, 0, sizeof sampler->channels[i].counters);
        sampler->read_at = JT_UNKNOWN;
        /* Its answer would be too old to start the next job from. A stuck one is kept, so that no more start. */
        if (sampler->pending)
            sampler->kind->cancel(sampler, sampler->retry.pause);
    }
}

/* In the metric's unit. Rounding the total, not each step, loses nothing over time. */
static struct jt_meter meter_of(const struct jt_sampler *sampler, int which)
{
    const struct jt_meter *meter = &sampler->meters[which];
    return (struct jt_meter){ meter->total / sampler->kind->per_unit, meter->readings };
}

static void add_shared_time(struct jt_devices *devices, int64_t now)
{
    if (devices->jobs > 1)
        devices->shared_us += (now - devices->shared_until) * 1000;
    devices->shared_until = now;
}

struct jt_job_devices *jt_job_devices_open(struct jt_devices *devices, const struct jt_series *totals, int64_t now)
{
    struct jt_job_devices *job = jt_alloc(1, sizeof *job);
    job->devices = devices;
    job->began = now;
    add_shared_time(devices, now);
    job->shared_offset = jt_or(jt_series_last(totals, JT_NODE_SHARED, 0), 0) - devices->shared_us;
    job->gpus = jt_job_gpus_new(devices->gpus, totals);
    /* Among many jobs the figures are the node's anyway, and need not start at this very instant. */
    read_samplers(devices, now, devices->jobs > 1 ? JT_SECOND : JT_FRESH);
    devices->jobs++;
    for (int s = 0; s < SAMPLERS; s++)
        for (int m = 0; m < JT_SAMPLER_METERS; m++) {
            struct jt_meter meter = meter_of(&devices->samplers[s], m);
            job->columns[s][m] = jt_share_begin(&meter, totals, kinds[s]->metrics[m], kinds[s]->device);
        }
    return job;
}

void jt_job_devices_close(struct jt_job_devices *job, int64_t now)
{
    add_shared_time(job->devices, now);
    jt_job_gpus_free(job->gpus);
    job->devices->jobs--;
    if (!job->devices->jobs)
        pause_samplers(job->devices);
    free(job);
}

/* Jobs are sampled at different moments. On a shared node, one reading an interval serves all but young ones. */
static int64_t age_allowed(const struct jt_job_devices *job, int64_t now)
{
    int64_t interval = job->devices->settings->number[JT_SET_INTERVAL];
    return job->devices->jobs > 1 ? jt_max(jt_min((now - job->began) / 3, interval - JT_FRESH), JT_FRESH)
                                  : JT_FRESH;
}

struct jt_job_gpus *jt_job_devices_gpus(const struct jt_job_devices *job)
{
    return job->gpus;
}

void jt_job_devices_note(struct jt_job_devices *job, const struct jt_pids *pids, struct jt_recorder *recorder,
                         int64_t now)
{
    struct jt_devices *devices = job->devices;
    add_shared_time(devices, now);
    jt_devices_poll(devices, now);
    jt_job_gpus_note(job->gpus, pids, recorder, now);
    read_samplers(devices, now, age_allowed(job, now));
    for (int s = 0; s < SAMPLERS; s++)
        for (int m = 0; m < JT_SAMPLER_METERS; m++) {
            struct jt_meter meter = meter_of(&devices->samplers[s], m);
            int64_t step = jt_meter_take(&meter, &job->columns[s][m].seen);
            jt_share_note(&job->columns[s][m], step, recorder);
        }
    jt_recorder_note(recorder, JT_NODE_SHARED, 0, devices->shared_us + job->shared_offset);
}
