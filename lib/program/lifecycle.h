/* lifecycle.h: a service's start, signs of life, reload on SIGHUP, and stop. One service a process, on the main
 * thread.
 *
 * A reload ends the service in good order and runs it again, so it loses no more than a stop does. Settings that
 * fail their check change nothing. If they pass and the service then cannot start, it starts with the old ones. */
#pragma once

#include "lib/program/options.h"

struct jt_lifecycle {
    /* Its loop must wait with jt_lifecycle_wait, which also tells the watchdog that the service is alive. */
    int (*run)(const struct jt_settings *settings, struct jt_error *err);
    unsigned waits_before_ready;
    uint64_t fixed; /* JT_SETTING_BITs of the settings that only a restart can change */
    /* What a reload asks of new settings beyond the command's own check. May be NULL. */
    int (*vet)(const struct jt_settings *settings, struct jt_error *err);
};

/* Returns once SIGTERM or SIGINT has ended the service, or it has failed. */
int jt_lifecycle_run(const struct jt_lifecycle *lifecycle, const struct jt_invocation *call, struct jt_error *err);
/* Waits that long (-1 is for ever), or until fd, which may be -1, is readable. Returns whether run must now end. */
bool jt_lifecycle_wait(int fd, int64_t wait_ms);
bool jt_lifecycle_reloading(void); /* whether run is ending only to be called again */
