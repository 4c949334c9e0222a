#include "lib/base/signals.h"

#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/signalfd.h>

static _Thread_local int diverted_fd;
static _Thread_local bool (*diversion)(int64_t wait_ms);

static int open_for(int one, int other)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, one);
    sigaddset(&set, other);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

int jt_stop_open(void)
{
    signal(SIGPIPE, SIG_IGN);
    return open_for(SIGINT, SIGTERM);
}

int jt_hangup_open(void)
{
    return open_for(SIGHUP, SIGHUP);
}

void jt_readable_divert(int fd, bool (*wait)(int64_t wait_ms))
{
    diverted_fd = fd;
    diversion = wait;
}

bool jt_readable_within(int fd, int64_t wait_ms)
{
    if (diversion && fd == diverted_fd)
        return diversion(wait_ms);
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)wait_ms) > 0;
}

void jt_signals_reset(void)
{
    sigset_t none;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}
