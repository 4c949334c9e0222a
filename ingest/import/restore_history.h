/* restore_history.h: an export's time zone and append-only tables. Every call is within one transaction. */
#pragma once

#include "lib/db/connection.h"
#include "model/export/dump.h"

/* Starts as { .db = db }; with no db it stores nothing. */
struct jt_history_restore {
    struct jt_db *db;
    const struct jt_history *history; /* of the waiting rows */
    json_t *waiting;
    int64_t added;
};

/* Checks the right to restore, stops all settling, and takes over the zone. */
int jt_history_restore_begin(struct jt_history_restore *restore, const char *timezone, struct jt_error *err);
int jt_history_restore_add(struct jt_history_restore *restore, const struct jt_history *history, json_t *row,
                           struct jt_error *err);
int jt_history_restore_flush(struct jt_history_restore *restore, struct jt_error *err);
void jt_history_restore_free(struct jt_history_restore *restore);
