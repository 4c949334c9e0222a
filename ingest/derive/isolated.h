/* isolated.h: derives job keys one at a time, apart from the batches: those that were too large for their batch,
 * and those of a batch that failed or whose process died. Each attempt is committed before it is made. After two
 * more that never end, the job is derived without its samples. */
#pragma once

#include "ingest/derive/deriver.h"

/* The column unsettled.attempts, after each kind of attempt has been recorded. */
enum jt_attempt {
    JT_ATTEMPT_IN_BATCH = 1,
    JT_ATTEMPT_ALONE,
    JT_ATTEMPT_ALONE_AGAIN,
    JT_ATTEMPT_EVENTS, /* without the job's samples */
    JT_ATTEMPT_BARE,   /* without its events too; after that the key is postponed */
};
/* The reason with which such a job is set aside. It is stored and searched for, so it must not change. */
#define JT_DIED_DERIVING "the process that derived it died three times"

/* Derives all such keys, of one owner or of all for NULL, in the caller's transaction if there is one. */
int jt_isolated_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner,
                           struct jt_error *err);

/* A thread with its own connection, so that the service's other work never waits for a large job. */
struct jt_isolated_worker;
struct jt_isolated_worker *jt_isolated_worker_new(const struct jt_settings *settings); /* borrows them */
void jt_isolated_worker_free(struct jt_isolated_worker *worker); /* waits for the key in hand; accepts NULL */
/* Makes it work until no key is left. It logs its own failures. */
void jt_isolated_worker_wake(struct jt_isolated_worker *worker);
/* The milliseconds that it has spent on refreshing running jobs since the last call. */
int64_t jt_isolated_worker_refresh_ms(struct jt_isolated_worker *worker);
