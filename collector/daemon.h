/* daemon.h: the collector's loop: find jobs, sample them, and hand their records to the outbox. */
#pragma once

#include "lib/program/settings.h"

/* The run of a jt_lifecycle. The settings must name a cluster and a spool. */
int jt_collect(const struct jt_settings *settings, struct jt_error *err);
