/* daemon.h: the collector's loop: find jobs, sample them, and hand their records to the outbox. */
#pragma once

#include "common/settings.h"

/* Runs until stop_fd is readable. The settings must name a cluster and a spool. */
int jt_collect(const struct jt_settings *settings, int stop_fd, struct jt_error *err);
