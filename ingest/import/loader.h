/* loader.h: the quick way in for a long history. While the caller reads on, a thread for each lane stores and
 * charges what came before, on a connection of its own. */
#pragma once

#include "ingest/store/batch.h"
#include "lib/program/settings.h"

struct jt_loader;

/* Borrows both. db serves for a short history, and where the server allows no more connections. */
struct jt_loader *jt_loader_new(struct jt_db *db, const struct jt_settings *settings);
/* Takes over a checked statement, and leaves it blank. After one failure every call fails. */
int jt_loader_add(struct jt_loader *loader, struct jt_sched_record *statement, struct jt_error *err);
bool jt_loader_has_failed(const struct jt_loader *loader);
/* Stores the rest, sets the counts of stored, and frees the loader. Settle afterwards. */
int jt_loader_finish(struct jt_loader *loader, struct jt_stored *stored, struct jt_error *err);
