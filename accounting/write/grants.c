#include "accounting/write/grants.h"
#include "lib/db/rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

extern const char jt_sql_add_grant[], jt_sql_revoke_grant[];

int64_t jt_grant_add(struct jt_db *db, const struct jt_new_grant *grant, struct jt_error *err)
{
    char amount[24];
    snprintf(amount, sizeof amount, "%" PRId64, grant->amount_us);
    return jt_db_number(
        db, jt_sql_add_grant,
        JT_PARAMS(grant->account, grant->unit, amount, grant->from, grant->to, grant->reason, grant->author), err);
}

int jt_grant_revoke(struct jt_db *db, const char *number, const char *reason, const char *author,
                    struct jt_error *err)
{
    int64_t count = jt_db_count(db, jt_sql_revoke_grant, JT_PARAMS(number, reason, author), err);
    if (count)
        return count < 0 ? -1 : 0;
    jt_fail(err, ENOENT, "there is no grant %s, or it is revoked already", number);
    return jt_hint(err, "See: jobtally allocation grants");
}
