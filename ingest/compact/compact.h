/* compact.h: merges chunks into segments, drops their partitions, and downsamples old segments. Each step is one
 * transaction, so any number of processes may run it, and be killed at any point. See docs/internals/storage.md. */
#pragma once

#include "lib/base/log.h"
#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* For a service. Starts as { 0 }. */
struct jt_compactor {
    int64_t next_at;
    struct jt_complaint trouble;
};
/* Takes one short step, if one is due. Returns whether another is. A failure is logged, and tried again later. */
bool jt_compact_step(struct jt_compactor *compactor, struct jt_db *db, const struct jt_settings *settings);

/* For a command that has stored something, since the site may run no service. Does what is due, unless another
 * process is compacting. A failure is logged. */
void jt_compact_due(struct jt_db *db, const struct jt_settings *settings);
/* Merges every chunk that is there, and does what is due. Waits for any other process that is compacting.
 * Ends early, with an error, once stop_fd is readable. */
int jt_compact_all(struct jt_db *db, const struct jt_settings *settings, int stop_fd, struct jt_error *err);
