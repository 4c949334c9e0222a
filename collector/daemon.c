#include "collector/daemon.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "collector/job.h"
#include "collector/outbox.h"
#include "collector/prolog.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/times.h"

#define SEARCH_AGAIN (10 * JT_SECOND) /* in case inotify missed something, or has no watches left */
#define SWEEP_AGAIN JT_HOUR

struct collector {
    const struct jt_settings *settings;
    int inotify_fd;
    struct jt_outbox *outbox;
    struct jt_devices *devices;
    struct entry {
        struct jt_job *job;
        bool stirred;
    } * entries;
    size_t count;
    struct jt_observations earlier; /* the last collector's checkpoint */
    struct jt_buffer records;
    int64_t tick_at, search_at, ship_at, sweep_at; /* monotonic */
};

static void ship(struct collector *c, bool everything)
{
    struct jt_buffer checkpoint = { 0 };
    for (size_t i = 0; i < c->count; i++) {
        if (everything)
            jt_job_flush(c->entries[i].job, &c->records);
        jt_job_checkpoint(c->entries[i].job, &checkpoint);
    }
    jt_outbox_put(c->outbox, &c->records, &checkpoint);
}

static bool is_known(const struct collector *c, const char *path)
{
    for (size_t i = 0; i < c->count; i++)
        if (jt_job_is_at(c->entries[i].job, path))
            return true;
    return false;
}

static void search(struct collector *c)
{
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        if (!jt_job_is_gone(c->entries[i].job)) {
            c->entries[kept++] = c->entries[i];
            continue;
        }
        jt_job_finish(c->entries[i].job, &c->records);
        jt_job_close(c->entries[i].job);
    }
    c->count = kept;

    struct jt_found_jobs found = { 0 };
    jt_slurm_find(c->settings->text[JT_SET_CGROUP_ROOT], c->settings->text[JT_SET_HOST], c->inotify_fd, &found);
    for (size_t i = 0; i < found.count; i++) {
        if (is_known(c, found.items[i].path))
            continue;
        struct jt_job *job = jt_job_open(&found.items[i], c->settings, c->inotify_fd, c->devices, &c->earlier);
        if (job)
            JT_PUSH(c->entries, c->count)->job = job;
    }
    jt_found_jobs_free(&found);
    c->search_at = jt_monotonic_ms() + SEARCH_AGAIN;
}

/* Jobs that left while no collector ran end at their last sample. */
static void end_missed_jobs(struct collector *c)
{
    for (size_t e = 0; e < c->earlier.count; e++) {
        struct jt_observation *o = &c->earlier.items[e];
        bool here = false;
        for (size_t i = 0; i < c->count; i++)
            here |= jt_job_subject(c->entries[i].job)->token == o->subject.token;
        if (!here)
            jt_observation_write_end(o, &c->records);
    }
    jt_observations_free(&c->earlier);
}

static void take_events(struct collector *c)
{
    char bytes[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = read(c->inotify_fd, bytes, sizeof bytes);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);
        at += (ssize_t)(sizeof *event + event->len);
        bool owned = event->mask & IN_IGNORED;
        for (size_t i = 0; i < c->count && !owned; i++)
            c->entries[i].stirred |= owned = jt_job_owns_watch(c->entries[i].job, event->wd);
        if (!owned)
            c->search_at = 0;
    }
    for (size_t i = 0; i < c->count; i++) {
        if (c->entries[i].stirred)
            jt_job_steps_changed(c->entries[i].job);
        c->entries[i].stirred = false;
    }
}

static void do_what_is_due(struct collector *c)
{
    int64_t now = jt_monotonic_ms();
    if (now >= c->search_at)
        search(c);
    if (now >= c->tick_at) {
        for (size_t i = 0; i < c->count; i++)
            jt_job_tick(c->entries[i].job);
        c->tick_at = now + JT_SECOND;
    }
    bool regular = now >= c->ship_at;
    if (regular || c->records.size) /* a job's end goes out at once */
        ship(c, regular);
    if (regular)
        c->ship_at = now + c->settings->number[JT_SET_SHIP_INTERVAL];
    if (regular && now >= c->sweep_at) { /* just after the notes of running jobs were marked as in use */
        jt_prolog_sweep(c->settings->text[JT_SET_HOOK_DIR]);
        c->sweep_at = now + SWEEP_AGAIN;
    }
}

static void loop(struct collector *c, int stop_fd)
{
    struct pollfd waits[] = { { .fd = stop_fd, .events = POLLIN }, { .fd = c->inotify_fd, .events = POLLIN } };
    search(c);
    end_missed_jobs(c);
    jt_log("watching %s for jobs of %s on %s", c->settings->text[JT_SET_CGROUP_ROOT],
           c->settings->text[JT_SET_CLUSTER], c->settings->text[JT_SET_HOST]);
    while (!waits[0].revents) {
        do_what_is_due(c);
        int64_t wake_at = jt_min(jt_min(c->search_at, c->ship_at), c->count ? c->tick_at : JT_UNKNOWN);
        if (poll(waits, JT_COUNT(waits), (int)jt_max(wake_at - jt_monotonic_ms(), 0)) > 0 && waits[1].revents)
            take_events(c);
    }
    search(c);
    for (size_t i = 0; i < c->count; i++)
        jt_job_sample_now(c->entries[i].job);
    ship(c, true);
}

int jt_collect(const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct collector c = { .settings = settings };
    struct jt_buffer checkpoint = { 0 };
    struct jt_error problem;
    if (access(settings->text[JT_SET_CGROUP_ROOT], R_OK | X_OK) < 0) {
        jt_fail_errno(err, "cannot read %s", settings->text[JT_SET_CGROUP_ROOT]);
        return jt_hint(err, "Set cgroup_root to where the cgroup file system is mounted.");
    }
    if (!(c.outbox = jt_outbox_open(settings, &checkpoint, err)))
        return -1;
    if (jt_observations_add_all(&c.earlier, checkpoint.data, checkpoint.size, &problem) < 0)
        jt_log("part of the checkpoint is unreadable (%s); GPU and I/O totals may be low", problem.text);
    jt_observations_settle(&c.earlier);
    jt_buffer_free(&checkpoint);

    int hooks = jt_dir_make(settings->text[JT_SET_HOOK_DIR], 0755, &problem);
    if (hooks < 0)
        jt_log("%s; jobs' GPUs will be unknown", problem.text);
    jt_close(hooks);
    if ((c.inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        jt_log("inotify is not available; jobs will be found up to 10 s late, and their last second missed");

    c.devices = jt_devices_open(settings);
    loop(&c, stop_fd);
    for (size_t i = 0; i < c.count; i++)
        jt_job_close(c.entries[i].job);
    free(c.entries);
    jt_devices_close(c.devices);
    jt_close(c.inotify_fd);
    jt_outbox_close(c.outbox);
    return 0;
}
