/* deriver.h: derives runs, their days and ledger entries from stored facts. The table unsettled is the queue of job
 * keys that have new facts. Any number of processes may derive at once. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"
#include "model/run/sched_record.h"

typedef struct jt_deriver jt_deriver;

struct jt_deriver *jt_deriver_new(const struct jt_settings *settings); /* borrows them */
void jt_deriver_free(struct jt_deriver *deriver);                      /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_deriver, jt_deriver_free)

/* Derives one batch of the job keys that are due, in one transaction, and returns how many there were. A key that
 * cannot be derived is logged and postponed. Running jobs are refreshed as time allows. While the sources are
 * behind, most calls do nothing. */
int jt_derive_due(struct jt_deriver *deriver, struct jt_db *db, bool behind, struct jt_error *err);
/* Derives every queued key, due or not, of one owner or of all for NULL. Waits for keys that others are deriving.
 */
int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err);
/* The same for all owners, within the caller's transaction and after jt_derive_pause. */
int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);

/* Job keys are divided into shards. Whoever holds a shard's lock alone may derive keys that are new to the database
 * without queueing them: a fact that arrives meanwhile is queued, and waits for the shard. */
enum { JT_SHARDS = 4 };
unsigned jt_shard_of(const char *raw_id);
/* Within a transaction: locks the shard, and prepares for the next two calls. */
int jt_derive_lock_shard(struct jt_deriver *deriver, struct jt_db *db, unsigned shard, struct jt_error *err);
/* Buffers the rows that follow from all records of one new key. It reorders and merges the records. */
void jt_derive_new_key(struct jt_deriver *deriver, struct jt_sched_records *records);
int jt_derive_send(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err);

/* Within a transaction: waits until nobody is deriving, and keeps it so. Call this before changing rates or the
 * time zone, so that no run is derived under the old ones after the change. */
int jt_derive_pause(struct jt_db *db, struct jt_error *err);
/* Applies pending changes to the rollups of usage, unless another process is doing that. */
int jt_derive_roll_up(struct jt_db *db, struct jt_error *err);
/* Queues the runs that started in [from, to). */
int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err);
/* Queues the runs whose findings were made with other rules or settings. */
int jt_derive_reopen_stale(const struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err);
