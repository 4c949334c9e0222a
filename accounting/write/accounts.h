/* accounts.h: changes to the account tree, members and coordinators. */
#pragma once

#include "lib/db/connection.h"

/* Appends to an array of changes that `name` is, or no longer is, the account's "parent", "member" or
 * "coordinator". */
void jt_account_change(json_t *changes, const char *account, const char *role, const char *name, bool holds);
/* All or nothing; a loop in the tree is refused. Returns how many changed something, or -1. */
int jt_accounts_store(struct jt_db *db, json_t *changes, const char *author, struct jt_error *err);
