/* accounts.h: changes to the account tree, its members and coordinators, and its grants. Each adds an entry, and
 * none alters an earlier one. */
#pragma once

#include "lib/db/connection.h"

/* Appends to an array of changes that `name` is, or no longer is, the account's "parent", "member" or
 * "coordinator". */
void jt_account_change(json_t *changes, const char *account, const char *role, const char *name, bool holds);
/* All or nothing; a loop in the tree is refused. Returns how many changed something, or -1. */
int jt_accounts_store(struct jt_db *db, json_t *changes, const char *author, struct jt_error *err);

struct jt_new_grant {
    const char *account, *unit; /* unit is "charged_hours" or "gpu_hours" */
    int64_t amount_us;
    const char *from, *to;       /* YYYY-MM-DD; to is exclusive */
    const char *reason, *author; /* reason may be NULL */
};

/* Returns the grant's number, or -1. */
int64_t jt_grant_add(struct jt_db *db, const struct jt_new_grant *grant, struct jt_error *err);
int jt_grant_revoke(struct jt_db *db, const char *number, const char *reason, const char *author,
                    struct jt_error *err);
