#include "collector/daemon.h"

#include "collector/jobs/prolog.h"
#include "collector/jobs/roster.h"
#include "collector/ship/outbox.h"
#include "lib/base/log.h"
#include "lib/base/times.h"
#include "lib/program/lifecycle.h"

#define TIDY_AGAIN JT_HOUR
enum { SHIP_GAP = 250 }; /* ms; however many jobs end, there are at most four spool files a second */

struct collector {
    const struct jt_settings *settings;
    struct jt_outbox *outbox;
    struct jt_roster roster;
    struct jt_buffer records;
    int64_t flush_at, shipped_at, tidy_at; /* monotonic */
};

static void ship(struct collector *c)
{
    struct jt_buffer checkpoint = { 0 };
    for (size_t i = 0; i < c->roster.count; i++) {
        const struct jt_buffer *own = jt_job_checkpoint(c->roster.entries[i].job);
        if (own->size)
            jt_buffer_add(&checkpoint, own->data, own->size);
    }
    jt_outbox_put(c->outbox, &c->records, &checkpoint);
    c->shipped_at = jt_monotonic_ms();
}

static void listen_to_hooks(struct collector *c)
{
    struct jt_error problem;
    if (!c->roster.in_container && jt_roster_listen(&c->roster, &problem) < 0)
        jt_log("%s; hooks cannot tell of jobs' GPUs and final counters", problem.text);
    c->tidy_at = jt_monotonic_ms() + TIDY_AGAIN;
}

/* Returns when there is more to do. */
static int64_t do_what_is_due(struct collector *c)
{
    int64_t now = jt_monotonic_ms(), period = c->settings->number[JT_SET_SHIP_INTERVAL], due_at = JT_UNKNOWN;
    bool regular = now >= c->flush_at;
    jt_roster_update(&c->roster, false, &c->records);
    for (size_t i = 0; i < c->roster.count; i++) {
        struct jt_job *job = c->roster.entries[i].job;
        bool step_ended = now >= jt_job_due_at(job) && jt_job_tick(job, false);
        if (regular || step_ended)
            jt_job_flush(job, &c->records);
        due_at = jt_min(due_at, jt_job_due_at(job));
    }
    if (regular || (c->records.size && now >= c->shipped_at + SHIP_GAP)) /* a job's end goes out at once */
        ship(c);
    if (regular) /* on the beat of the samples, which saves waking */
        c->flush_at = (now / period + 1) * period;
    if (regular && now >= c->tidy_at && !c->roster.in_container) {
        listen_to_hooks(c);
        if (c->roster.inbox) /* the notes of running jobs were just marked as in use */
            jt_prolog_sweep(c->settings->text[JT_SET_HOOK_DIR]);
    }
    due_at = jt_min(due_at, jt_devices_poll(c->roster.node.devices));
    due_at = jt_min(due_at, c->records.size ? c->shipped_at + SHIP_GAP : JT_UNKNOWN);
    return jt_min(jt_min(due_at, c->flush_at), jt_roster_due_at(&c->roster));
}

static void loop(struct collector *c)
{
    struct jt_roster *roster = &c->roster;
    listen_to_hooks(c);
    jt_roster_update(roster, true, &c->records);
    if (roster->node.watches.lacking)
        jt_log("inotify is not available; jobs will be found up to 10 s late, and their ends missed");
    jt_log("watching %s for jobs of %s on %s", c->settings->text[JT_SET_CGROUP_ROOT],
           c->settings->text[JT_SET_CLUSTER], c->settings->text[JT_SET_HOST]);
    for (bool over = false; !over;) {
        int64_t wake_at = do_what_is_due(c);
        over = jt_lifecycle_wait(roster->node.watches.fd, jt_max(wake_at - jt_monotonic_ms(), 0));
    }
    jt_roster_update(roster, true, &c->records);
    for (size_t i = 0; i < roster->count; i++) {
        jt_job_tick(roster->entries[i].job, true);
        jt_job_flush(roster->entries[i].job, &c->records);
    }
    if (!jt_lifecycle_reloading())
        jt_roster_end_own_run(roster, &c->records);
    ship(c);
}

int jt_collect(const struct jt_settings *settings, struct jt_error *err)
{
    struct collector c = { .settings = settings };
    struct jt_buffer checkpoint = { 0 };
    struct jt_error problem;
    if (jt_roster_open(&c.roster, settings, err) < 0 || !(c.outbox = jt_outbox_open(settings, &checkpoint, err))) {
        jt_roster_close(&c.roster);
        return -1;
    }
    if (jt_observations_add_all(&c.roster.earlier, checkpoint.data, checkpoint.size, &problem) < 0)
        jt_log("part of the checkpoint is unreadable (%s); GPU and I/O totals may be low", problem.text);
    jt_observations_finish(&c.roster.earlier);
    jt_buffer_free(&checkpoint);
    loop(&c);
    jt_roster_close(&c.roster);
    jt_outbox_close(c.outbox);
    return 0;
}
