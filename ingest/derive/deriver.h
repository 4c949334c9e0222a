/* deriver.h: derives job keys' runs from their facts, and writes them. For one thread at a time; any number of
 * derivers may work at once. */
#pragma once

#include "ingest/store/job_keys.h"
#include "lib/program/settings.h"
#include "model/segment/sample_cache.h"

typedef struct jt_deriver jt_deriver;

struct jt_deriver *jt_deriver_new(const struct jt_settings *settings); /* borrows them */
void jt_deriver_free(struct jt_deriver *deriver);                      /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_deriver, jt_deriver_free)
int64_t jt_deriver_findings_version(const struct jt_deriver *deriver);

enum jt_derive_cause {
    JT_CAUSE_QUEUED, /* the keys come from the queue, with new facts */
    JT_CAUSE_RULES,  /* they come from the queue, and only the rates, the zone or the findings' rules are new */
    JT_CAUSE_STORED, /* their records have just been stored. Keys that need more than those stay pending. */
};

/* Derives the pending keys that need no samples, and uses up their records. Here and below, the keys' facts must
 * have been read. */
int jt_derive_keys(struct jt_deriver *deriver, struct jt_job_keys *keys, enum jt_derive_cause cause,
                   struct jt_db *db, struct jt_error *err);
/* Derives keys from their samples, in order, for as long as one batch may take. Returns how many keys it reached,
 * which is at least one. Those of them that stay pending are too large for a batch. */
int jt_derive_observed(struct jt_deriver *deriver, struct jt_job_keys *keys, struct jt_db *db,
                       struct jt_error *err);
/* Derives one key of any size. Its samples are set aside if it is past the limits, or with `reason` if `wanted`
 * leaves them out. */
int jt_derive_alone(struct jt_deriver *deriver, struct jt_job_key *key, enum jt_wanted wanted, const char *reason,
                    struct jt_db *db, struct jt_error *err);

/* Whether one of those failed because of the facts of some key. */
bool jt_is_due_to_facts(const struct jt_error *err);
/* Logs that failure, and leaves the key in the queue for an hour. */
int jt_derive_postpone(const struct jt_job_key *key, struct jt_db *db, struct jt_error *err);
