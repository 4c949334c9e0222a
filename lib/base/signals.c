#include "lib/base/signals.h"

#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/signalfd.h>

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

bool jt_readable_within(int fd, int64_t wait_ms)
{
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
