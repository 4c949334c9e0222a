/* What accounts have left, and how that came about day by day. An account that the viewer may not see looks like
 * one that nobody has heard of. */
#include "accounting/read/balances.h"

#include "lib/base/text.h"
#include "reports/documents/job_page/parts.h"
#include "reports/questions/table.h"

extern const char jt_sql_keep_seen_funds[];

enum { BURN_DOWNS_MAX = 6 }; /* more balances than this get a table in place of their days and charts */

json_t *jt_seen_balances(const struct jt_query *q, const json_t *wanted, struct jt_error *err)
{
    json_auto_t *all = jt_balances(q->db, wanted, err);
    if (!json_array_size(all) || jt_viewer_is_admin(q->viewer))
        return json_incref(all);
    json_auto_t *accounts = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        json_array_append(accounts, json_object_get(json_array_get(all, i), "account"));
    g_autofree char *text = json_dumps(accounts, JSON_COMPACT);
    json_auto_t *places =
        jt_db_rows(q->db, jt_sql_keep_seen_funds, JT_PARAMS(q->viewer->user, q->viewer->accounts, text), err);
    if (!places)
        return NULL;
    json_t *seen = json_array();
    for (size_t i = 0; i < json_array_size(places); i++)
        json_array_append(seen, json_array_get(all, (size_t)json_integer_value(json_array_get(places, i))));
    return seen;
}

static json_t *answer_balances(const struct jt_query *q, struct jt_error *err)
{
    const char *account = jt_text_at(q->parameters, "account");
    json_auto_t *accounts = account ? json_pack("[s]", account) : NULL;
    json_t *balances = jt_seen_balances(q, accounts, err);
    return balances ? json_pack("{so}", "balances", balances) : NULL;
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
    .lists = { { "balances", columns, "Balance", "There are no grants." } },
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

static const char *unit_of(const json_t *balance)
{
    return jt_text_equal(jt_text_at(balance, "unit"), "gpu_hours") ? "GPU hours" : "charged hours";
}

static void add_outlook(struct jt_page *page, const json_t *b)
{
    const char *runs_out = jt_text_at(b, "runs_out");
    struct jt_block *outlook = jt_page_add(page, JT_BLOCK_LEAD, "Outlook", "At this rate it lasts.");
    outlook->tone = JT_TONE_GOOD;
    if (jt_number_at(b, "balance_hours") <= 0) {
        outlook->text = "Nothing is left.";
        outlook->tone = JT_TONE_POOR;
    } else if (runs_out) {
        outlook->text = jt_page_say(page, "At this rate it runs out on %s.", runs_out);
        outlook->tone = JT_TONE_FAIR;
    }
    jt_page_printf(page, JT_BLOCK_LEAD, "Expires", "at the start of %s", jt_text_at(b, "to"));
}

static void add_figures(struct jt_page *page, const json_t *b)
{
    static const char *const figures[][3] = { { "Left", "balance_hours" },
                                              { "Granted", "granted_hours" },
                                              { "Used", "used_hours", "by finished runs" },
                                              { "Running", "running_hours", "not final yet" },
                                              { "Per day", "burn_hours_per_day", "over the last 30 days" } };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++) {
        struct jt_block *figure = jt_page_add(page, JT_BLOCK_FIGURE, figures[i][0], figures[i][2]);
        figure->value = jt_page_say(page, "%s h", NUMBER(b, figures[i][1]));
        if (!i)
            figure->share = fmax(jt_number_at(b, "balance_hours") / jt_number_at(b, "granted_hours"), 0);
    }
}

static void add_charts(struct jt_page *page, const json_t *balance)
{
    const json_t *days = jt_json_at(balance, "days");
    size_t count = json_array_size(days);
    struct jt_axis x = { "day", JT_UNIT_DAYS, (double)count };
    if (!count || !jt_date_parse(jt_text_at(json_array_get(days, 0), "day"), &x.first_day))
        return;
    struct jt_trace *traces = jt_page_alloc(page, 3, sizeof *traces);
    traces[0] = (struct jt_trace){ "left", jt_page_column(page, days, "balance_hours") };
    traces[1] = (struct jt_trace){ "at an even pace", jt_page_column(page, days, "even_hours") };
    traces[2] = (struct jt_trace){ "by finished runs", jt_page_column(page, days, "used_hours") };
    struct jt_chart chart = {
        JT_CHART_LINE, x, { unit_of(balance) }, count, 1, .traces = traces, .trace_count = 2
    };
    jt_page_add(page, JT_BLOCK_CHART, "Burn-down", NULL)->chart = chart;
    chart.traces += 2;
    chart.trace_count = 1;
    jt_page_add(page, JT_BLOCK_CHART, "Used each day", NULL)->chart = chart;
}

static void add_balance(struct jt_page *page, const json_t *balance)
{
    jt_page_printf(page, JT_BLOCK_HEADING, NULL, "%s: %s", jt_text_at(balance, "account"), unit_of(balance));
    if (jt_number_at(balance, "granted_hours") > 0) {
        add_outlook(page, balance);
        add_figures(page, balance);
        add_charts(page, balance);
    } else {
        jt_page_add(page, JT_BLOCK_FINDING, "No grant is in force", "Its grants have ended, or are yet to start.");
    }
    if (!page->link_for)
        return;
    json_auto_t *account = json_pack("{ss}", "account", jt_text_at(balance, "account"));
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    jt_page_add_link(page, links, "Account's summary", page->link_for(page, account, "account"));
    jt_page_add_link(page, links, "Its jobs", page->link_for(page, account, "jobs"));
}

static void fill_burn_down_page(struct jt_page *page, const json_t *document)
{
    const json_t *balances = jt_json_at(document, "balances");
    if (!page->is_text)
        page->subtitle = "Today's balances. Each counts everyone who shares its grants.";
    if (page->is_text || json_array_size(balances) > BURN_DOWNS_MAX) {
        jt_page_add_list(page, jt_burn_down_question.lists, document);
        return;
    }
    if (!json_array_size(balances))
        jt_page_add(page, JT_BLOCK_FINDING, "No grants to show",
                    "An account is listed for its members and coordinators, once an admin has granted it hours.");
    for (size_t i = 0; i < json_array_size(balances); i++)
        add_balance(page, json_array_get(balances, i));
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
    .lists = { { "balances", columns, "Balance", "There are no grants." } },
    .title = "Allocations",
    .page = fill_burn_down_page,
};
