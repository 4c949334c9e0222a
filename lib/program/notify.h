/* notify.h: telling systemd how a service does, which takes one datagram and no library. */
#pragma once

#include <stdint.h>
#include <sys/un.h>

struct jt_notifier {
    struct sockaddr_un address;
    unsigned address_size; /* 0 if nobody listens */
    int64_t watchdog_ms;   /* JT_UNKNOWN if there is no watchdog */
};

/* Takes systemd's variables out of the environment, so that no child speaks for us. Call it before starting
 * threads.
 */
struct jt_notifier jt_notifier_take(void);
/* Waits a second at most, for a busy systemd. message is as for sd_notify(3). */
void jt_notify(const struct jt_notifier *notifier, const char *message);
