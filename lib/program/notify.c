#include "lib/program/notify.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

struct jt_notifier jt_notifier_take(void)
{
    struct jt_notifier notifier = { .address.sun_family = AF_UNIX, .watchdog_ms = JT_UNKNOWN };
    const char *path = getenv("NOTIFY_SOCKET"), *period = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    if (path && (*path == '/' || *path == '@') && strlen(path) < sizeof notifier.address.sun_path) {
        memcpy(notifier.address.sun_path, path, strlen(path));
        if (*path == '@')
            notifier.address.sun_path[0] = '\0';
        notifier.address_size = (unsigned)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
        if (period && jt_parse_count(period) > 0 && (!pid || jt_parse_count(pid) == getpid()))
            notifier.watchdog_ms = jt_parse_count(period) / 1000;
    }
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("WATCHDOG_PID");
    return notifier;
}

void jt_notify(const struct jt_notifier *notifier, const char *message)
{
    int fd = notifier->address_size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 1 }, sizeof(struct timeval)) == 0)
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (const struct sockaddr *)&notifier->address,
               notifier->address_size);
    jt_close(fd);
}
