/* One account's charges, refunds and grants over a period. */
#include "accounting/read/statement.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

const struct jt_option jt_allocation_period_options[] = {
    { "from", "DATE", "from this day on (YYYY-MM-DD)" },
    { "to", "DATE", "before this day" },
    { "period", "PERIOD", "2026, 2026-Q1, 2026-03 or last-month" },
    { 0 },
};

const struct jt_option jt_allocation_statement_options[] = {
    { "as-of", "TIME", "leave out what was posted later" },
    { 0 },
};

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *account = jt_account_asked(q, err), *typed = jt_text_at(q->parameters, "as-of");
    struct jt_filter period;
    if (!account || jt_filter_read(&period, q->parameters, q->zone, err) < 0)
        return NULL;
    int64_t as_of = typed ? jt_moment_parse(typed, q->zone, err) : 0;
    if (!jt_known(as_of) || jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    struct jt_short_text moment = jt_time_format(jt_max(as_of, 0));
    int seen = jt_sees_funds(q->db, q->viewer, account, err);
    struct jt_statement_terms terms = { account,
                                        period.from[0] ? period.from : NULL,
                                        period.to[0] ? period.to : NULL,
                                        typed ? moment.text : NULL,
                                        q->viewer->user,
                                        q->viewer->accounts,
                                        seen };
    json_t *document = seen < 0 ? NULL : jt_statement(q->db, &terms, err);
    if (jt_db_end(q->db, document ? 0 : -1, err) == 0)
        return document;
    json_decref(document);
    return NULL;
}

const struct jt_query jt_allocation_statement_query = {
    { jt_allocation_account_options, jt_allocation_period_options, jt_allocation_statement_options },
    answer,
    jt_allocation_statement_text
};
