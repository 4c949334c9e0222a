/* What accounts have left, and how that came about day by day. An account that the viewer may not see looks like
 * one that nobody has heard of. */
#include "accounting/read/balances.h"

#include "reports/documents/burn_down_page.h"
#include "reports/questions/table.h"

extern const char jt_sql_keep_seen_funds[];

enum { BURN_DOWNS_MAX = 6 }; /* more balances than this get a table in place of their days and charts */

static json_t *answer_balances(const struct jt_query *q, struct jt_error *err)
{
    json_auto_t *all = jt_balances(q->db, jt_text_at(q->parameters, "account"), err);
    if (!all)
        return NULL;
    if (jt_viewer_is_admin(q->viewer))
        return json_pack("{sO}", "balances", all);
    g_autofree char *text = json_dumps(all, JSON_COMPACT);
    json_t *seen =
        jt_db_rows(q->db, jt_sql_keep_seen_funds, JT_PARAMS(q->viewer->user, q->viewer->accounts, text), err);
    return seen ? json_pack("{so}", "balances", seen) : NULL;
}

static const struct jt_list_column columns[] = {
    { "Account", "account", JT_CELL_TEXT, 0, "The account. Its figures count all who share its grants." },
    { "Unit", "unit", JT_CELL_TEXT, 0, "charged_hours or gpu_hours." },
    { "Granted", "granted_hours", JT_CELL_NUMBER, 0, "The sum of the grants in force today." },
    { "Used", "used_hours", JT_CELL_NUMBER, 0, "What finished runs have drawn from them." },
    { "Running", "running_hours", JT_CELL_NUMBER, 0, "What runs that are not final have drawn." },
    { "Balance", "balance_hours", JT_CELL_NUMBER, 0, "What is left." },
    { "Per day", "burn_hours_per_day", JT_CELL_NUMBER, JT_NULLABLE, "The mean use of the last 30 days." },
    { "Runs out", "runs_out", JT_CELL_DATE, JT_NULLABLE, "The day on which nothing is left, at that rate." },
    { "Expires", "to", JT_CELL_DATE, JT_NULLABLE, "The day after the last day of those grants." },
    { 0 },
};
#define LIST \
    { \
        "balances", columns, "Balance", "There are no grants." \
    }

const struct jt_question jt_balances_question = {
    .syntax = {
        .name = "jobtally allocation balance",
        .arguments = "[ACCOUNT]",
        .summary = "Show what is left, and when it runs out.",
        .examples = "  jobtally allocation balance physics\n",
    },
    .argument = { "account", "NAME", "of this account" },
    .paths = { "/allocations/balances" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Balances",
    .answer = answer_balances,
    .lists = { LIST },
    .title = "Balances",
};

static json_t *answer_burn_down(const struct jt_query *q, struct jt_error *err)
{
    json_auto_t *document = answer_balances(q, err);
    json_t *balances = json_object_get(document, "balances");
    if (json_array_size(balances) > BURN_DOWNS_MAX)
        return json_incref(document);
    for (size_t i = 0; i < json_array_size(balances); i++) {
        json_t *balance = json_array_get(balances, i);
        if (jt_number_at(balance, "granted_hours") > 0 && jt_balance_add_days(balance, q->db, err) < 0)
            return NULL;
    }
    return json_incref(document);
}

static void fill_burn_down_page(struct jt_page *page, const json_t *document)
{
    const json_t *balances = jt_json_at(document, "balances");
    if (!page->is_text)
        page->subtitle = "Today's balances. Each counts everyone who shares its grants.";
    if (page->is_text || json_array_size(balances) > BURN_DOWNS_MAX)
        jt_page_add_list(page, jt_burn_down_question.lists, document);
    else
        jt_burn_down_page(page, balances);
}

const struct jt_question jt_burn_down_question = {
    .syntax = {
        .name = "jobtally allocation burn-down",
        .arguments = "[ACCOUNT]",
        .summary = "Show what was left on each day.\nHTML and PDF have charts, and JSON has the days, for up to six balances.",
        .examples = "  jobtally allocation burn-down physics -o physics.pdf\n",
    },
    .argument = { "account", "NAME", "of this account" },
    .paths = { "/allocations/burn-down" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "BurnDown",
    .web = { "/allocations", "Allocations" },
    .answer = answer_burn_down,
    .lists = { LIST },
    .title = "Allocations",
    .page = fill_burn_down_page,
};
