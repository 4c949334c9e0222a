#include "lib/program/lifecycle.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/times.h"
#include "lib/program/notify.h"

enum { BEATS_PER_WATCHDOG = 4 };

/* Signals and systemd's socket belong to the process, and so does this. */
static struct life {
    const struct jt_lifecycle *lifecycle;
    const struct jt_invocation *call;
    struct jt_notifier notifier;
    int stop_fd, hangup_fd;
    int64_t beat_at; /* monotonic */
    unsigned waits;
    bool ready, reloading, stopping;
    bool on_trial; /* new settings are starting, and `other` has the old ones */
    /* Each is the caller's, or one of `loaded`. `other` is the new one while reloading. */
    const struct jt_settings *running, *other;
    struct jt_settings loaded[2];
} life;

static int keeps_what_is_fixed(const struct jt_settings *next, struct jt_error *err)
{
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++)
        if (life.lifecycle->fixed & JT_SETTING_BIT(i) && !jt_text_equal(next->text[i], life.running->text[i]))
            return jt_fail(err, EINVAL, "a change of %s needs a restart", jt_setting_catalogue[i].key);
    return 0;
}

static void refuse(struct jt_error *err)
{
    jt_wrap(err, "not reloaded; the old settings stay");
    jt_log_error(err);
}

static void consider_reload(void)
{
    struct signalfd_siginfo hangup;
    struct jt_error err;
    if (read(life.hangup_fd, &hangup, sizeof hangup) < 0)
        return;
    struct jt_settings *next = &life.loaded[life.running == &life.loaded[0]];
    jt_settings_free(next);
    life.other = next;
    life.reloading = jt_invocation_read_again(life.call, next, &err) == 0 && keeps_what_is_fixed(next, &err) == 0 &&
                     (!life.lifecycle->vet || life.lifecycle->vet(next, &err) == 0);
    if (life.reloading)
        jt_notify(&life.notifier, "RELOADING=1");
    else
        refuse(&err);
}

static void become_ready(void)
{
    jt_notify(&life.notifier, "READY=1");
    if (life.on_trial)
        jt_log("reloaded the settings");
    life.ready = true;
    life.on_trial = false;
}

/* Returns when the next is due, or JT_UNKNOWN. */
static int64_t beat(int64_t now)
{
    if (!jt_known(life.notifier.watchdog_ms))
        return JT_UNKNOWN;
    if (now >= life.beat_at) {
        jt_notify(&life.notifier, "WATCHDOG=1");
        life.beat_at = now + jt_max(life.notifier.watchdog_ms / BEATS_PER_WATCHDOG, 1);
    }
    return life.beat_at;
}

bool jt_lifecycle_wait(int fd, int64_t wait_ms)
{
    int64_t now = jt_monotonic_ms(), until = wait_ms < 0 ? JT_UNKNOWN : now + wait_ms;
    if (!life.ready && life.waits++ >= life.lifecycle->waits_before_ready)
        become_ready();
    while (!life.stopping && !life.reloading) {
        struct pollfd waits[] = { { life.stop_fd, POLLIN },
                                  { life.ready ? life.hangup_fd : -1, POLLIN },
                                  { fd, POLLIN } };
        int64_t wake_at = jt_min(until, beat(now));
        poll(waits, JT_COUNT(waits), jt_known(wake_at) ? (int)(wake_at - now) : -1);
        if ((life.stopping = waits[0].revents))
            jt_notify(&life.notifier, "STOPPING=1");
        else if (waits[1].revents)
            consider_reload();
        now = jt_monotonic_ms();
        if (waits[2].revents || (jt_known(until) && now >= until))
            break;
    }
    return life.stopping || life.reloading;
}

static bool wait_for_stop(int64_t wait_ms)
{
    return jt_lifecycle_wait(-1, wait_ms);
}

int jt_lifecycle_stop_fd(void)
{
    return life.stop_fd;
}

bool jt_lifecycle_reloading(void)
{
    return life.reloading;
}

static void swap_settings(void)
{
    const struct jt_settings *running = life.running;
    life.running = life.other;
    life.other = running;
    life.on_trial = life.reloading;
    life.ready = life.reloading = false;
    life.waits = 0;
}

int jt_lifecycle_run(const struct jt_lifecycle *lifecycle, const struct jt_invocation *call, struct jt_error *err)
{
    life = (struct life){
        .lifecycle = lifecycle,
        .call = call,
        .notifier = jt_notifier_take(),
        .stop_fd = jt_stop_open(),
        .hangup_fd = jt_hangup_open(),
        .running = &call->settings,
    };
    if (life.stop_fd < 0 || life.hangup_fd < 0)
        return jt_fail_errno(err, "cannot wait for signals");
    jt_readable_divert(life.stop_fd, wait_for_stop);
    int result;
    while ((result = lifecycle->run(life.running, err)) < 0 ? life.on_trial : life.reloading) {
        if (result < 0)
            refuse(err);
        swap_settings();
    }
    jt_readable_divert(-1, NULL);
    for (size_t i = 0; i < JT_COUNT(life.loaded); i++)
        jt_settings_free(&life.loaded[i]);
    jt_close(life.hangup_fd);
    jt_close(life.stop_fd);
    return result;
}
