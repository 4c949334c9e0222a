/* Whether an account can pay for one more job. */
#include <errno.h>

#include "accounting/read/books.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

#define MOST_HOURS INT64_C(2000000000)

const struct jt_option jt_allocation_check_options[] = {
    { "user", "NAME", "who must be a member of the account" },
    { "hours", "N", "the charged hours that the job may cost" },
    { "gpu-hours", "N", "the GPU-hours that it may take" },
    { 0 },
};

int jt_hours_parse(const char *name, const char *text, int64_t *amount_us, struct jt_error *err)
{
    int64_t millionths = text ? jt_parse_millionths(text) : JT_UNKNOWN;
    *amount_us = jt_scale(millionths, JT_HOUR, JT_SECOND);
    if (!text || (jt_known(millionths) && millionths <= MOST_HOURS * JT_MILLION))
        return 0;
    jt_fail(err, EINVAL, "--%s %.40s is not a number of hours", name, text);
    return jt_hint(err, "Write it as 50000 or 1.5: at most 2000000000, with up to six decimals.");
}

static int check_member(const struct jt_question *q, const char *account, const char *user, json_t **refusal,
                        struct jt_error *err)
{
    json_t *rows =
        jt_db_rows(q->db, "SELECT to_json($4 IN (SELECT accounts_with($3, 'member'))) WHERE sees($1, $2, $3, $4)",
                   JT_PARAMS(q->viewer->user, q->viewer->accounts, user, account), err);
    int result = rows ? 0 : -1;
    if (rows && !json_array_size(rows))
        result = jt_fail(err, EPERM, "only the account's coordinators may ask about another user");
    if (json_is_false(json_array_get(rows, 0)))
        *refusal = json_sprintf("%s is not a member of account %s", user, account);
    json_decref(rows);
    return result;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *account = jt_account_asked(q, err), *user = jt_text_at(q->parameters, "user");
    json_t *refusal = NULL;
    int64_t charged_us, gpu_us;
    if (!account || jt_hours_parse("hours", jt_text_at(q->parameters, "hours"), &charged_us, err) < 0 ||
        jt_hours_parse("gpu-hours", jt_text_at(q->parameters, "gpu-hours"), &gpu_us, err) < 0)
        return NULL;
    int seen = jt_sees_funds(q->db, q->viewer, account, err);
    if (seen < 0 || (user && check_member(q, account, user, &refusal, err) < 0))
        return NULL;
    if (!refusal && !seen)
        refusal = json_sprintf("account %s has no grant", account);
    if (!refusal)
        refusal = jt_balance_refusal(q->db, account, jt_or(charged_us, 0), jt_or(gpu_us, 0), err);
    if (!refusal)
        return NULL;
    return json_pack("{ss sb so?}", "account", account, "allowed", json_is_null(refusal), "reason", refusal);
}

const struct jt_query jt_allocation_check_query = { { jt_allocation_account_options, jt_allocation_check_options },
                                                    answer,
                                                    jt_allocation_check_text };
