/* upgrade.h: the long part of an upgrade. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* Writes the runs of the earlier version to today's derived tables under today's rules, and derives only those
 * again that need their records for that. Logs its progress, and what changed. Each batch is a transaction, so
 * after any failure a second call goes on where the first stopped. It is a jt_run_mover: see lib/db/migrate.h. */
int jt_move_old_runs(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
