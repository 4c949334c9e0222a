/* queue.h: derives the job keys that wait in the table unsettled. Keys with new facts come first. History, which
 * waits only because the rules have changed, is derived in the background. */
#pragma once

#include "lib/db/connection.h"
#include "lib/program/settings.h"

typedef struct jt_queue jt_queue;

/* Borrows the settings. A service derives large jobs in another thread; others leave them for jt_derive_news. */
struct jt_queue *jt_queue_new(const struct jt_settings *settings, bool is_service);
void jt_queue_free(struct jt_queue *queue); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_queue, jt_queue_free)

/* Derives one batch of each owner's job keys that are due, and returns 1 if more may be waiting. A key that cannot
 * be derived is logged and postponed. Running jobs and history follow as time allows. While the sources are behind,
 * most calls do nothing. */
int jt_derive_due(struct jt_queue *queue, struct jt_db *db, bool behind, struct jt_error *err);

/* Derives every key with new facts, due or not, of one owner or of all for NULL. Waits for keys that others are
 * deriving. */
int jt_derive_news(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err);
/* The same for all owners, and history too. */
int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);
/* The same within the caller's transaction, after jt_derive_pause. */
int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err);

/* Queues the jobs whose samples are set aside, for one more attempt. */
int jt_derive_retry_set_aside(struct jt_db *db, struct jt_error *err);
/* Queues as history the runs that started in [from, to). */
int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err);
/* Queues as history the runs whose findings were made with other rules or settings. */
int jt_derive_reopen_stale(const struct jt_queue *queue, struct jt_db *db, struct jt_error *err);
