/* statements.h: an account's statement, from the ledger alone. Call it inside a transaction of one snapshot, so
 * that the parts add up. */
#pragma once

#include "lib/db/connection.h"

struct jt_statement_terms {
    const char *account;
    const char *from, *to;                 /* YYYY-MM-DD, or NULL for an open end; `to` is left out */
    const char *as_of;                     /* a time, or NULL for now */
    const char *seen_user, *seen_accounts; /* whose entries count, as in the SQL function sees */
    bool with_grants;
};

/* One account's charges, refunds and grants over a period. NULL on failure. */
json_t *jt_statement(struct jt_db *db, const struct jt_statement_terms *terms, struct jt_error *err);
