#include "accounting/write/accounts.h"

#include <errno.h>

extern const char jt_sql_change_accounts[];

void jt_account_change(json_t *changes, const char *account, const char *role, const char *name, bool holds)
{
    json_array_append_new(changes, json_pack("{so ss so sb}", "account", json_string_nocheck(account), "role", role,
                                             "name", json_string_nocheck(name), "holds", holds));
}

static int check_tree(struct jt_db *db, struct jt_error *err)
{
    json_t *looped =
        jt_db_rows(db, "SELECT to_json(account) FROM ancestry(NULL) WHERE account = ancestor ORDER BY account",
                   JT_NO_PARAMS, err);
    const char *account = json_string_value(json_array_get(looped, 0));
    int result = !looped ? -1 : account ? jt_fail(err, EINVAL, "account %s would be its own ancestor", account) : 0;
    json_decref(looped);
    return result;
}

int jt_accounts_store(struct jt_db *db, json_t *changes, const char *author, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return -1;
    json_t *param = json_pack("{ss sO}", "author", author, "changes", changes), *rows = NULL;
    /* Two changes that are each harmless could close a loop together. */
    if (jt_db_script(db, "SELECT pg_advisory_xact_lock(hashtext('jobtally accounts'))", err) == 0)
        rows = jt_db_rows_for(db, jt_sql_change_accounts, param, err);
    int result = rows && check_tree(db, err) == 0 ? (int)json_array_size(rows) : -1;
    json_decref(rows);
    json_decref(param);
    return jt_db_end(db, result, err);
}
