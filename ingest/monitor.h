/* monitor.h: /metrics, /healthz and /readyz of jobtally-ingest, on the address metrics_listen. They need no key,
 * and tell only counts. */
#pragma once

#include <stdbool.h>

#include "lib/program/settings.h"

/* Borrows settings. NULL on failure. */
struct jt_monitor *jt_monitor_start(const struct jt_settings *settings, struct jt_error *err);
/* These two accept NULL. A turn is caught up if it worked and left nothing waiting. */
void jt_monitor_turn(struct jt_monitor *monitor, bool worked, bool caught_up);
void jt_monitor_stop(struct jt_monitor *monitor);
