/* What accounts have left, how fast it goes, and who has overspent. */
#include <inttypes.h>

#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

extern const char jt_sql_keep_seen_funds[];

static json_t *only_seen(struct jt_db *db, const struct jt_viewer *viewer, json_t *balances, struct jt_error *err)
{
    if (jt_viewer_is_admin(viewer))
        return json_incref(balances);
    char *text = json_dumps(balances, JSON_COMPACT);
    json_t *seen = jt_db_rows(db, jt_sql_keep_seen_funds, JT_PARAMS(viewer->user, viewer->accounts, text), err);
    free(text);
    return seen;
}

json_t *jt_allocation_balances(struct jt_db *db, const struct jt_viewer *viewer, const char *account,
                               struct jt_error *err)
{
    json_t *all = jt_balances(db, account, err);
    json_t *seen = all ? only_seen(db, viewer, all, err) : NULL;
    json_decref(all);
    return seen ? json_pack("{so}", "balances", seen) : NULL;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    return jt_allocation_balances(q->db, q->viewer, jt_text_at(q->parameters, "account"), err);
}

const struct jt_query jt_balances_query = { { jt_allocation_account_options }, answer, jt_balances_text };
