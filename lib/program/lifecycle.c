#include "lib/program/lifecycle.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/signals.h"
#include "lib/base/units.h"

enum { PINGS_PER_WATCHDOG = 4 };

/* Signals and systemd's socket belong to the process, and so does this. */
static struct life {
    const struct jt_lifecycle *lifecycle;
    const struct jt_invocation *call;
    struct sockaddr_un systemd;
    socklen_t systemd_size; /* 0 if nobody listens */
    int64_t watchdog_ms;    /* JT_UNKNOWN if there is no watchdog */
    int stop_fd, hangup_fd;
    int64_t ping_at; /* monotonic */
    unsigned waits;
    bool ready, reloading, stopping;
    bool trying_new; /* new settings are starting, and `other` has the old ones */
    /* Each is the caller's, or one of `loaded`. `other` is the new one while reloading. */
    const struct jt_settings *running, *other;
    struct jt_settings loaded[2];
} life;

/* Takes systemd's variables out of the environment, so that no child process speaks for us. */
static void find_systemd(void)
{
    const char *path = getenv("NOTIFY_SOCKET"), *period = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    if (path && (*path == '/' || *path == '@') && strlen(path) < sizeof life.systemd.sun_path) {
        memcpy(life.systemd.sun_path, path, strlen(path));
        if (*path == '@')
            life.systemd.sun_path[0] = '\0';
        life.systemd_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
        if (period && jt_parse_count(period) > 0 && (!pid || jt_parse_count(pid) == getpid()))
            life.watchdog_ms = jt_parse_count(period) / 1000;
    }
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("WATCHDOG_PID");
}

/* Does what sd_notify(3) does, and waits a second at most for a busy systemd. */
static void notify(const char *message)
{
    int fd = life.systemd_size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 1 }, sizeof(struct timeval)) == 0)
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (const struct sockaddr *)&life.systemd,
               life.systemd_size);
    jt_close(fd);
}

static int load_and_check(struct jt_settings *next, struct jt_error *err)
{
    if (jt_invocation_read_again(life.call, next, err) < 0)
        return -1;
    for (enum jt_setting i = 0; i < JT_SETTING_COUNT; i++)
        if (life.lifecycle->fixed & JT_SETTING_BIT(i) && !jt_text_equal(next->text[i], life.running->text[i]))
            return jt_fail(err, EINVAL, "a change of %s needs a restart", jt_setting_catalogue[i].key);
    return life.lifecycle->vet ? life.lifecycle->vet(next, err) : 0;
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
    life.reloading = load_and_check(next, &err) == 0;
    if (life.reloading)
        notify("RELOADING=1");
    else
        refuse(&err);
}

static void become_ready(void)
{
    notify("READY=1");
    if (life.trying_new)
        jt_log("reloaded the settings");
    life.ready = true;
    life.trying_new = false;
}

/* Returns when the watchdog must next be told that we are alive, or JT_UNKNOWN. */
static int64_t ping_watchdog(int64_t now)
{
    if (!jt_known(life.watchdog_ms))
        return JT_UNKNOWN;
    if (now >= life.ping_at) {
        notify("WATCHDOG=1");
        life.ping_at = now + jt_max(life.watchdog_ms / PINGS_PER_WATCHDOG, 1);
    }
    return life.ping_at;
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
        int64_t wake_at = jt_min(until, ping_watchdog(now));
        poll(waits, JT_COUNT(waits), jt_known(wake_at) ? (int)(wake_at - now) : -1);
        life.stopping = waits[0].revents;
        if (life.stopping)
            notify("STOPPING=1");
        else if (waits[1].revents)
            consider_reload();
        now = jt_monotonic_ms();
        if (waits[2].revents || (jt_known(until) && now >= until))
            break;
    }
    return life.stopping || life.reloading;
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
    life.trying_new = life.reloading;
    life.ready = life.reloading = false;
    life.waits = 0;
}

int jt_lifecycle_run(const struct jt_lifecycle *lifecycle, const struct jt_invocation *call, struct jt_error *err)
{
    life = (struct life){
        .lifecycle = lifecycle,
        .call = call,
        .systemd.sun_family = AF_UNIX,
        .watchdog_ms = JT_UNKNOWN,
        .stop_fd = jt_stop_open(),
        .hangup_fd = jt_hangup_open(),
        .running = &call->settings,
    };
    find_systemd();
    if (life.stop_fd < 0 || life.hangup_fd < 0)
        return jt_fail_errno(err, "cannot wait for signals");
    int result = lifecycle->run(life.running, err);
    /* The service starts again with new settings after a reload, and with the old ones if those fail to start. */
    while (result < 0 ? life.trying_new : life.reloading) {
        if (result < 0)
            refuse(err);
        swap_settings();
        result = lifecycle->run(life.running, err);
    }
    for (size_t i = 0; i < JT_COUNT(life.loaded); i++)
        jt_settings_free(&life.loaded[i]);
    jt_close(life.hangup_fd);
    jt_close(life.stop_fd);
    return result;
}
