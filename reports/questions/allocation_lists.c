/* Grants and accounts, as they are stored. */
#include <errno.h>

#include "lib/db/rows.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

extern const char jt_sql_list_grants[], jt_sql_list_accounts[];

const struct jt_option jt_allocation_account_options[] = {
    { "account", "NAME", "of this account" },
    { 0 },
};

int jt_sees_funds(struct jt_db *db, const struct jt_viewer *viewer, const char *account, struct jt_error *err)
{
    if (jt_viewer_is_admin(viewer))
        return 1;
    return (int)jt_db_count(db, "SELECT 1 WHERE sees_funds($1, $2, $3)",
                            JT_PARAMS(viewer->user, viewer->accounts, account), err);
}

const char *jt_account_asked(const struct jt_question *question, struct jt_error *err)
{
    const char *account = jt_text_at(question->parameters, "account");
    if (!account)
        jt_fail(err, EINVAL, "say which account");
    return account;
}

static json_t *list(const struct jt_question *q, const char *sql, const char *key, struct jt_error *err)
{
    json_t *rows = jt_db_rows(
        q->db, sql, JT_PARAMS(q->viewer->user, q->viewer->accounts, jt_text_at(q->parameters, "account")), err);
    return rows ? json_pack("{so}", key, rows) : NULL;
}

static json_t *grants(const struct jt_question *q, struct jt_error *err)
{
    return list(q, jt_sql_list_grants, "grants", err);
}

static json_t *accounts(const struct jt_question *q, struct jt_error *err)
{
    return list(q, jt_sql_list_accounts, "accounts", err);
}

const struct jt_query jt_grants_query = { { jt_allocation_account_options }, grants, jt_grants_text };
const struct jt_query jt_accounts_query = { { jt_allocation_account_options }, accounts, jt_accounts_text };
