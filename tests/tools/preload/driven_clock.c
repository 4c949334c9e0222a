/* For LD_PRELOAD: the main thread's time is driven from the Unix socket $DRIVEN_CLOCK, so that half a day passes in
 * seconds. Where the thread would sleep in poll, it sends the time at which it wants to wake, and is answered with
 * the time that it now is: milliseconds since 1970, as 8 bytes. The first answer comes unasked. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static __thread int driver; /* 0 in other threads */
static int64_t now_ms;

__attribute__((constructor)) static void start(void)
{
    struct sockaddr_un address = { AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("DRIVEN_CLOCK"));
    driver = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(driver, (struct sockaddr *)&address, sizeof address) < 0 || read(driver, &now_ms, 8) != 8)
        abort();
}

int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-declaration-*) */
{
    if (!driver || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC))
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){ now_ms / 1000, now_ms % 1000 * 1000000 };
    return 0;
}

/* Once the driver has gone, time stands still. */
int poll(struct pollfd *fds, nfds_t count, int wait_ms) /* NOLINT(readability-inconsistent-declaration-*) */
{
    const struct timespec no_wait = { 0 }, wait = { wait_ms / 1000, wait_ms % 1000 * 1000000L };
    int64_t wake_at = now_ms + wait_ms;
    if (driver && wait_ms > 0 &&
        (ppoll(fds, count, &no_wait, NULL) ||
         (send(driver, &wake_at, 8, MSG_NOSIGNAL) == 8 && read(driver, &now_ms, 8) == 8)))
        return ppoll(fds, count, &no_wait, NULL);
    return ppoll(fds, count, wait_ms < 0 ? NULL : &wait, NULL);
}
