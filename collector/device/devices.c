#include "collector/device/devices.h"

#include <stdlib.h>

#include "collector/device/job_gpus.h"
#include "collector/device/node.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

struct jt_devices {
    const struct jt_settings *settings;
    int64_t (*clock)(void);
    struct jt_gpus gpus;
    struct jt_node node;
    size_t jobs;
    int64_t shared_us, shared_until;
};

struct jt_job_devices {
    struct jt_devices *devices;
    int64_t began;
    int64_t shared_offset; /* from the node's shared time to the job's */
    struct jt_node_share node;
    struct jt_job_gpus gpus;
};

struct jt_devices *jt_devices_open(const struct jt_settings *settings)
{
    struct jt_devices *devices = jt_alloc(1, sizeof *devices);
    devices->settings = devices->gpus.settings = settings;
    devices->clock = jt_monotonic_ms;
    jt_node_init(&devices->node, settings);
    return devices;
}

void jt_devices_set_clock(struct jt_devices *devices, int64_t (*monotonic_ms)(void))
{
    devices->clock = monotonic_ms;
}

void jt_devices_close(struct jt_devices *devices)
{
    if (!devices)
        return;
    jt_node_free(&devices->node);
    jt_gpus_free(&devices->gpus);
    free(devices);
}

void jt_devices_describe(struct jt_devices *devices, struct jt_buffer *text)
{
    jt_gpus_describe(devices->settings, text);
    jt_node_describe(devices->settings, text);
}

static int64_t poll_at(struct jt_devices *devices, int64_t now)
{
    return jt_min(jt_gpus_poll(&devices->gpus, now), jt_node_poll(&devices->node, now));
}

int64_t jt_devices_poll(struct jt_devices *devices)
{
    return devices->jobs ? poll_at(devices, devices->clock()) : JT_UNKNOWN;
}

/* Brings the shared time up to the present, which it returns. */
static int64_t advance(struct jt_devices *devices)
{
    int64_t now = devices->clock();
    if (devices->jobs > 1)
        devices->shared_us += (now - devices->shared_until) * 1000;
    return devices->shared_until = now;
}

struct jt_job_devices *jt_job_devices_open(struct jt_devices *devices, const struct jt_series *totals)
{
    struct jt_job_devices *job = jt_alloc(1, sizeof *job);
    job->devices = devices;
    job->began = advance(devices);
    job->shared_offset = jt_or(jt_series_last(totals, JT_NODE_SHARED, 0), 0) - devices->shared_us;
    job->gpus = (struct jt_job_gpus){ .node = &devices->gpus, .earlier = totals };
    /* Among many jobs the figures are the node's anyway, and need not start at this very instant. */
    jt_node_read(&devices->node, job->began, devices->jobs > 1 ? JT_SECOND : JT_FRESH);
    devices->jobs++;
    jt_node_share_begin(&job->node, &devices->node, totals);
    return job;
}

void jt_job_devices_close(struct jt_job_devices *job)
{
    if (!job)
        return;
    advance(job->devices);
    jt_job_gpus_free(&job->gpus);
    if (!--job->devices->jobs)
        jt_node_rest(&job->devices->node);
    free(job);
}

void jt_job_devices_assign(struct jt_job_devices *job, const char *gpus, struct jt_recorder *recorder)
{
    jt_job_gpus_assign(&job->gpus, gpus, recorder, job->devices->clock());
}

/* Jobs are sampled at different moments. On a shared node, one reading an interval serves all but young ones. */
static int64_t age_allowed(const struct jt_job_devices *job, int64_t now)
{
    int64_t interval = job->devices->settings->number[JT_SET_INTERVAL];
    return job->devices->jobs > 1 ? jt_max(jt_min((now - job->began) / 3, interval - JT_FRESH), JT_FRESH)
                                  : JT_FRESH;
}

bool jt_job_devices_need_pids(const struct jt_job_devices *job)
{
    return job->gpus.first || (!job->gpus.assigned && jt_gpus_found(job->gpus.node));
}

void jt_job_devices_note(struct jt_job_devices *job, const struct jt_pids *pids, struct jt_recorder *recorder)
{
    struct jt_devices *devices = job->devices;
    int64_t now = advance(devices);
    poll_at(devices, now);
    jt_job_gpus_note(&job->gpus, pids, recorder, now);
    if (pids)
        jt_node_read(&devices->node, now, age_allowed(job, now));
    jt_node_share_note(&job->node, &devices->node, recorder);
    jt_recorder_note(recorder, JT_NODE_SHARED, 0, devices->shared_us + job->shared_offset);
}
