#include "reports/questions/burn_down.h"

#include "accounting/read/books.h"
#include "lib/base/number.h"
#include "reports/questions/allocations.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    /* One snapshot, so that the line ends at the balance while ingest writes. */
    if (jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    json_t *document = jt_balances_query.answer(q, err), *balances = json_object_get(document, "balances");
    size_t count = json_array_size(balances);
    int result = document ? 0 : -1;
    for (size_t i = 0; result == 0 && count <= JT_BURN_DOWNS_MAX && i < count; i++)
        if (jt_number_at(json_array_get(balances, i), "granted_hours") > 0)
            result = jt_balance_add_days(json_array_get(balances, i), q->db, err);
    if (jt_db_end(q->db, result, err) == 0)
        return document;
    json_decref(document);
    return NULL;
}

static char *csv_of(const json_t *document)
{
    return jt_csv_of(
        "account unit granted_hours used_hours running_hours balance_hours burn_hours_per_day runs_out to",
        jt_json_at(document, "balances"));
}

const struct jt_query jt_burn_down_query = { { jt_allocation_account_options }, answer, jt_balances_text, csv_of };
