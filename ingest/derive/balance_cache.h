/* balance_cache.h: brings the rollup of the ledger and the cache of balances up to date. Answers are exact without
 * this, and only slower. So a failure is logged, and is not one of the caller's work. Call it outside a
 * transaction. */
#pragma once

#include "lib/db/connection.h"

enum jt_cache_effort {
    JT_CACHE_ALWAYS,
    JT_CACHE_WITHIN_SHARE, /* for callers that come often: together they spend about 1 % of the time on the cache */
};

void jt_balance_cache_update(struct jt_db *db, enum jt_cache_effort effort);
/* The rollup alone. */
int jt_ledger_roll_up(struct jt_db *db, struct jt_error *err);
