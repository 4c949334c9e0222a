#include "accounting/write/accounts.h"

#include <errno.h>

#include "ingest/derive/balance_cache.h"

extern const char jt_sql_change_accounts[], jt_sql_find_loop[], jt_sql_add_grant[], jt_sql_revoke_grant[];

void jt_account_change(json_t *changes, const char *account, const char *role, const char *name, bool holds)
{
    json_array_append_new(changes, json_pack("{so ss so sb}", "account", json_string_nocheck(account), "role", role,
                                             "name", json_string_nocheck(name), "holds", holds));
}

static int check_tree(struct jt_db *db, struct jt_error *err)
{
    json_auto_t *looped = jt_db_row(db, jt_sql_find_loop, JT_NO_PARAMS, err);
    if (!looped)
        return -1;
    const char *account = json_string_value(looped);
    return account ? jt_fail(err, EINVAL, "account %s would be its own ancestor", account) : 0;
}

static int change_accounts(struct jt_db *db, json_t *changes, const char *author, struct jt_error *err)
{
    /* Two changes that are each harmless could close a loop together, so they take turns. */
    if (jt_db_lock(db, JT_LOCK_ACCOUNTS, true, err) < 0)
        return -1;
    json_auto_t *param = json_pack("{ss sO}", "author", author, "changes", changes);
    json_auto_t *rows = jt_db_rows_for(db, jt_sql_change_accounts, param, err);
    if (!rows || check_tree(db, err) < 0)
        return -1;
    return (int)json_array_size(rows);
}

int jt_accounts_store(struct jt_db *db, json_t *changes, const char *author, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return -1;
    int count = jt_db_end(db, change_accounts(db, changes, author, err), err);
    if (count > 0)
        jt_balance_cache_update(db, JT_CACHE_WITHIN_SHARE);
    return count;
}

int64_t jt_grant_add(struct jt_db *db, const struct jt_new_grant *grant, struct jt_error *err)
{
    const char *amount = JT_NUMBER_PARAM(grant->amount_us);
    int64_t number = jt_db_number(
        db, jt_sql_add_grant,
        JT_PARAMS(grant->account, grant->unit, amount, grant->from, grant->to, grant->reason, grant->author), err);
    if (number >= 0)
        jt_balance_cache_update(db, JT_CACHE_WITHIN_SHARE);
    return number;
}

int jt_grant_revoke(struct jt_db *db, const char *number, const char *reason, const char *author,
                    struct jt_error *err)
{
    int64_t count = jt_db_count(db, jt_sql_revoke_grant, JT_PARAMS(number, reason, author), err);
    if (count < 0)
        return -1;
    if (!count) {
        jt_fail(err, ENOENT, "there is no grant %s, or it is revoked already", number);
        return jt_hint(err, "See: jobtally allocation grants");
    }
    jt_balance_cache_update(db, JT_CACHE_WITHIN_SHARE);
    return 0;
}
