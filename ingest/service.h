/* service.h: the ingest loop: it reads each source, derives what is due, and waits out outages of the database. */
#pragma once

#include <stdbool.h>

#include "lib/program/settings.h"

/* Runs until stop_fd is readable or, with once, until the sources are empty and everything is derived. Returns 1 if
 * with once some input was set aside or out of reach, which has then been logged. With compact it compacts all
 * samples and returns; without once, that is all that it does. */
int jt_ingest(const struct jt_settings *settings, bool once, bool compact, int stop_fd, struct jt_error *err);
/* Whether the settings name a source, and each could be opened. Reads no record, and calls no broker. */
int jt_ingest_check_sources(const struct jt_settings *settings, struct jt_error *err);
