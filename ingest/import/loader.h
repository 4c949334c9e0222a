/* loader.h: stores a long history on several connections. While the caller reads on, a worker thread for each shard
 * (see deriver.h) writes a batch of what came before. It derives the job keys in the same transaction, except those
 * with samples, which are queued. */
#pragma once

#include "ingest/readers/reader.h"
#include "ingest/store/batch.h"
#include "lib/program/settings.h"

struct jt_loader;

/* Borrows both. db is used for a short history, and when the server allows no more connections. */
struct jt_loader *jt_loader_new(struct jt_db *db, const struct jt_settings *settings);
/* Takes over a checked record, and leaves it blank. After one failure, every call fails. */
int jt_loader_add(struct jt_loader *loader, struct jt_sched_record *record, struct jt_error *err);
bool jt_loader_has_failed(const struct jt_loader *loader);
/* Stores the rest, adds the new and updated runs to counts, and frees the loader. Call jt_derive_news afterwards.
 */
int jt_loader_finish(struct jt_loader *loader, struct jt_import_counts *counts, struct jt_error *err);
