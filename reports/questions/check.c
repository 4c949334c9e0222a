/* Whether an account can pay for one more job. */
#include <errno.h>

#include "accounting/read/balances.h"
#include "lib/base/number.h"
#include "reports/questions/table.h"

static const struct jt_option options[] = {
    { "user", "NAME", "who must be a member of the account" },
    { "hours", "N", "the charged hours that the job may cost" },
    { "gpu-hours", "N", "the GPU-hours that it may take" },
    { 0 },
};

struct job_size {
    int64_t charged_us, gpu_us;
};

static int read_size(const json_t *parameters, struct job_size *size, struct jt_error *err)
{
    if (jt_hours_parse("hours", jt_text_at(parameters, "hours"), &size->charged_us, err) < 0)
        return -1;
    return jt_hours_parse("gpu-hours", jt_text_at(parameters, "gpu-hours"), &size->gpu_us, err);
}

static int check_size(const json_t *parameters, struct jt_error *err)
{
    return read_size(parameters, &(struct job_size){ 0 }, err);
}

/* 1, 0 or -1. */
static int is_member(const struct jt_query *q, const char *account, const char *user, struct jt_error *err)
{
    json_auto_t *rows =
        jt_db_rows(q->db, "SELECT to_json($4 IN (SELECT accounts_with($3, 'member'))) WHERE sees($1, $2, $3, $4)",
                   JT_PARAMS(q->viewer->user, q->viewer->accounts, user, account), err);
    if (!rows)
        return -1;
    if (!json_array_size(rows))
        return jt_fail(err, EPERM, "only the account's coordinators may ask about another user");
    return !json_is_false(json_array_get(rows, 0));
}

/* The reason to say no, or JSON's null. An account that the viewer may not see looks like one without a grant. */
static json_t *refusal_of(const struct jt_query *q, const char *account, struct jt_error *err)
{
    const char *user = jt_text_at(q->parameters, "user");
    struct job_size size;
    if (read_size(q->parameters, &size, err) < 0)
        return NULL;
    int member = user ? is_member(q, account, user, err) : 1;
    if (member < 0)
        return NULL;
    if (!member)
        return json_sprintf("%s is not a member of account %s", user, account);
    int seen = jt_sees_funds(q, account, err);
    if (seen < 0)
        return NULL;
    if (!seen)
        return json_sprintf("account %s has no grant", account);
    return jt_balance_refusal(q->db, account, jt_or(size.charged_us, 0), jt_or(size.gpu_us, 0), err);
}

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    const char *account = jt_text_at(q->parameters, "account");
    json_t *refusal = refusal_of(q, account, err);
    if (!refusal)
        return NULL;
    return json_pack("{ss sb so}", "account", account, "allowed", json_is_null(refusal), "reason", refusal);
}

static void fill_page(struct jt_page *page, const json_t *verdict)
{
    const char *reason = jt_text_at(verdict, "reason");
    jt_page_add(page, JT_BLOCK_PARAGRAPH, NULL, reason ? jt_page_say(page, "no: %s", reason) : "yes");
}

const struct jt_question jt_check_question = {
    .syntax = {
        .name = "jobtally allocation check",
        .arguments = "ACCOUNT",
        .summary = "Say whether an account can pay for a job.\nThe exit status is 0 for yes and 3 for no.",
        .examples = "  jobtally allocation check physics --user alice --hours 576\n",
        .options = { options },
    },
    .argument = { "account", "NAME", "of this account" },
    .paths = { "/allocations/check" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Check",
    .answer = answer,
    .is_quick = true,
    .check = check_size,
    .title = "Can the account pay for the job?",
    .page = fill_page,
};
