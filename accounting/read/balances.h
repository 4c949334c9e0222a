/* balances.h: what accounts have left, and whether it pays for a job. These know no viewer, so
 * the caller decides who may see the result. Call them inside a transaction of one snapshot. They return NULL or -1
 * on failure. */
#pragma once

#include "lib/db/connection.h"

/* An array with a balance for each unit of each of the accounts, or of every account if they are NULL. */
json_t *jt_balances(struct jt_db *db, const json_t *accounts, struct jt_error *err);
/* All balances, without the cache and for it: each balance also has the exact "left_us", as a string. */
json_t *jt_balances_compute(struct jt_db *db, struct jt_error *err);
/* Adds "days" to one of those balances, for every day of its present grants: the "day"; the "used_hours" of
 * finished runs and the "balance_hours" at its end, null after today; and "even_hours", what an even pace would
 * leave. */
int jt_balance_add_days(json_t *balance, struct jt_db *db, struct jt_error *err);
/* An array of { account, unit, message }: one for each grant that finished runs have overdrawn. */
json_t *jt_allocations_overspent(struct jt_db *db, struct jt_error *err);
/* Why the account cannot pay for a job of this size, as a JSON string; or JSON's null if it can. */
json_t *jt_balance_refusal(struct jt_db *db, const char *account, int64_t charged_us, int64_t gpu_us,
                           struct jt_error *err);
