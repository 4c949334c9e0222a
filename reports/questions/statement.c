/* One account's charges, refunds and grants over a period. */
#include "accounting/read/statements.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "reports/questions/table.h"

static const struct jt_option options[] = {
    { "as-of", "TIME", "leave out what was posted later" },
    { 0 },
};

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    const char *account = jt_text_at(q->parameters, "account"), *typed = jt_text_at(q->parameters, "as-of");
    struct jt_filter period;
    if (jt_filter_read(&period, q->parameters, q->zone, err) < 0)
        return NULL;
    int64_t as_of = typed ? jt_moment_parse(typed, q->zone, err) : 0;
    if (!jt_known(as_of))
        return NULL;
    int seen = jt_sees_funds(q, account, err);
    if (seen < 0)
        return NULL;
    struct jt_short_text moment = jt_time_format(jt_max(as_of, 0));
    struct jt_statement_terms terms = {
        .account = account,
        .from = jt_or_null(period.from),
        .to = jt_or_null(period.to),
        .as_of = typed ? moment.text : NULL,
        .seen_user = q->viewer->user,
        .seen_accounts = q->viewer->accounts,
        .with_grants = seen,
    };
    return jt_statement(q->db, &terms, err);
}

static const struct jt_list_column use_columns[] = {
    { "Account", "account", JT_CELL_TEXT, JT_NULLABLE | JT_OPTIONAL, "The account, or one beneath it." },
    { "User", "user", JT_CELL_TEXT, JT_NULLABLE | JT_OPTIONAL, "Who ran the jobs." },
    { "Charged h", "charged_hours", JT_CELL_NUMBER, 0, "What was charged." },
    { "Refunded h", "refunded_hours", JT_CELL_NUMBER, 0, "What was refunded." },
    { "Net h", "net_hours", JT_CELL_NUMBER, 0, "Charges less refunds." },
    { "GPU h", "gpu_hours", JT_CELL_NUMBER, JT_NULLABLE,
      "GPUs held, times hours. Null as of a time before the ledger held them." },
    { 0 },
};

static const struct jt_list_column grant_columns[] = {
    { "Grant", "id", JT_CELL_COUNT, 0, "Its number." },
    { "Account", "account", JT_CELL_TEXT, 0, "The account that it is for." },
    { "Unit", "unit", JT_CELL_TEXT, 0, "charged_hours or gpu_hours." },
    { "From", "from", JT_CELL_DATE, 0, "Its first day." },
    { "Before", "to", JT_CELL_DATE, 0, "The day after its last." },
    { NULL, "granted_hours", JT_CELL_NUMBER, 0, "How much it grants." },
    { "Opening", "opening_hours", JT_CELL_NUMBER, 0, "What was left at the start of the period." },
    { "Used", "used_hours", JT_CELL_NUMBER, 0, "What was drawn from it in the period." },
    { "Closing", "closing_hours", JT_CELL_NUMBER, 0, "What was left at the end of the period." },
    { 0 },
};

static const struct jt_list_column refund_columns[] = {
    { "Posted", "posted", JT_CELL_TIME, 0, "When it was refunded." },
    { "Cluster", "cluster", JT_CELL_TEXT, 0, "The run's cluster." },
    { "Raw id", "raw_id", JT_CELL_TEXT, 0, "The run's raw id." },
    { NULL, "account", JT_CELL_TEXT, JT_NULLABLE, "The run's account." },
    { "User", "user", JT_CELL_TEXT, JT_NULLABLE, "The run's user." },
    { "Hours", "refunded_hours", JT_CELL_NUMBER, 0, "How many charged hours were refunded." },
    { "By", "author", JT_CELL_TEXT, JT_NULLABLE, "Who refunded them." },
    { "Reason", "reason", JT_CELL_PROSE, JT_NULLABLE, "Why they were refunded." },
    { 0 },
};

static void fill_page(struct jt_page *page, const json_t *statement)
{
    static const char *const terms[][2] = { { "from", "from" }, { "before", "to" }, { "as of", "as_of" } };
    page->title = jt_page_say(page, "Statement for %s", jt_text_at(statement, "account"));
    for (size_t i = 0; i < JT_COUNT(terms); i++)
        if (jt_text_at(statement, terms[i][1]))
            page->title =
                jt_page_say(page, "%s, %s %s", page->title, terms[i][0], jt_text_at(statement, terms[i][1]));
    for (size_t i = 0; i < JT_COUNT(jt_statement_question.lists); i++)
        jt_page_add_list(page, &jt_statement_question.lists[i], statement);
}

const struct jt_question jt_statement_question = {
    .syntax = {
        .name = "jobtally allocation statement",
        .arguments = "ACCOUNT",
        .summary = "Show an account's charges, refunds and grants over a period.",
        .examples = "  jobtally allocation statement physics --period 2026-Q1 --as-of 2026-04-05\n",
        .options = { jt_period_options, options },
    },
    .argument = { "account", "NAME", "of this account" },
    .paths = { "/allocations/statement" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Statement",
    .answer = answer,
    .lists = {
        { "rows", use_columns, "StatementSums", "Nothing was charged.", "Use", .total = "total" },
        { "grants", grant_columns, "StatementGrant", .title = "Grants" },
        { "refunds", refund_columns, "Refund", .title = "Refunds" },
    },
    .page = fill_page,
};
