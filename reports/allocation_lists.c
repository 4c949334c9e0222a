/* Grants and accounts, as they are stored. */
#include "reports/allocations.h"

extern const char jt_sql_list_grants[], jt_sql_list_accounts[];

json_t *jt_allocation_grants(struct jt_db *db, const char *account, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_list_grants, JT_PARAMS(account), err);
    return rows ? json_pack("{so}", "grants", rows) : NULL;
}

json_t *jt_allocation_accounts(struct jt_db *db, const char *account, struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_list_accounts, JT_PARAMS(account), err);
    return rows ? json_pack("{so}", "accounts", rows) : NULL;
}
