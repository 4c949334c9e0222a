/* deriver.h: from stored facts to runs, summaries and ledger entries. Any number of processes may do it at once. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"
#include "model/run/sched_record.h"

struct jt_deriver;

struct jt_deriver *jt_deriver_new(const struct jt_settings *settings);
void jt_deriver_free(struct jt_deriver *deriver); /* accepts NULL */

/* Settles one batch of the job keys that are due, in one transaction. Returns how many there were. One that cannot
 * be settled is logged and put off. Running jobs are refreshed as time allows. While the sources are behind, most
 * calls do nothing. */
int jt_derive_due(struct jt_deriver *deriver, struct jt_db *db, bool behind, struct jt_error *err);
/* Settles every key, due or not, of one owner or of all for NULL; and waits for those that others have in hand. */
int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err);
/* The same for all, within the caller's transaction and after jt_derive_pause. */
int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);

/* Job keys fall into lanes. Whoever has a lane to itself may settle keys that are new to the database without the
 * table unsettled: a fact that arrives meanwhile is marked there, and has to wait for the lane. */
enum { JT_LANES = 4 };
unsigned jt_lane_of(const char *raw_id);
/* Begins a transaction that holds the lane. The caller ends it, after a failure too. */
int jt_derive_begin_lane(struct jt_deriver *deriver, struct jt_db *db, unsigned lane, struct jt_error *err);
/* Gathers the rows that follow from all statements of one key, which it reorders and merges. */
void jt_derive_new_key(struct jt_deriver *deriver, struct jt_sched_records *statements);
int jt_derive_send(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err);

/* Within a transaction: waits until nobody is settling, and keeps it so. Whoever changes rates or the time zone
 * takes this first, so that no run is worked out under the old ones after the change. */
int jt_derive_pause(struct jt_db *db, struct jt_error *err);
/* Takes what waits into the sums of usage, unless another is at it. */
int jt_derive_fold(struct jt_db *db, struct jt_error *err);
/* Marks for settling the runs that started in [from, to). */
int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err);
/* Marks those whose findings came of other rules or settings. */
int jt_derive_reopen_stale(const struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err);
