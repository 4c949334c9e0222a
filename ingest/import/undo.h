/* undo.h: takes an import back. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

/* Removes the records that this import alone brought, and derives their jobs again, in one transaction. Changes
 * nothing if a run would go that has a refund or, unless forced, a correction. Returns
 * { "id", "file", "removed", "charged_hours", "conflicts" }, or NULL. */
json_t *jt_import_undo(struct jt_db *db, const struct jt_settings *settings, int64_t id, bool forced,
                       struct jt_error *err);

/* Removes the records that only undone imports brought, queues their keys, and returns how many they were. Call it
 * after jt_derive_pause. */
int64_t jt_remove_undone(struct jt_db *db, struct jt_error *err);
