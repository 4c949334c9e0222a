/* What accounts have left, and how it went. */
#include "reports/documents/job_page/parts.h"
#include "reports/questions/burn_down.h"
#include "reports/server/web/view.h"

static const char *unit_of(const json_t *balance)
{
    return jt_text_equal(jt_text_at(balance, "unit"), "gpu_hours") ? "GPU hours" : "charged hours";
}

static void add_outlook(struct jt_page *page, const json_t *b)
{
    const char *runs_out = jt_text_at(b, "runs_out");
    bool spent = jt_number_at(b, "balance_hours") <= 0;
    jt_page_add(page, JT_BLOCK_LEAD, "Outlook",
                spent      ? "Nothing is left."
                : runs_out ? jt_page_say(page, "At this rate it runs out on %s.", runs_out)
                           : "At this rate it lasts.")
        ->tone = spent      ? JT_TONE_POOR
                 : runs_out ? JT_TONE_FAIR
                            : JT_TONE_GOOD;
    jt_page_add(page, JT_BLOCK_LEAD, "Expires", jt_page_say(page, "at the start of %s", jt_text_at(b, "to")));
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

static const double *values_of(struct jt_page *page, const json_t *days, const char *key)
{
    double *values = jt_page_alloc(page, json_array_size(days), sizeof *values);
    for (size_t i = 0; i < json_array_size(days); i++)
        values[i] = jt_number_at(json_array_get(days, i), key);
    return values;
}

static void add_charts(struct jt_page *page, const json_t *balance)
{
    const json_t *days = jt_json_at(balance, "days");
    size_t count = json_array_size(days);
    struct jt_axis x = { "day", JT_UNIT_DAYS, (double)count };
    if (!count || !jt_date_parse(jt_text_at(json_array_get(days, 0), "day"), &x.first_day))
        return;
    struct jt_trace *traces = jt_page_alloc(page, 3, sizeof *traces);
    traces[0] = (struct jt_trace){ "left", values_of(page, days, "balance_hours") };
    traces[1] = (struct jt_trace){ "at an even pace", values_of(page, days, "even_hours") };
    traces[2] = (struct jt_trace){ "by finished runs", values_of(page, days, "used_hours") };
    struct jt_chart chart = {
        JT_CHART_LINE, x, { unit_of(balance) }, count, 1, .traces = traces, .trace_count = 2
    };
    jt_page_add(page, JT_BLOCK_CHART, "Burn-down", NULL)->chart = chart;
    chart.traces += 2;
    chart.trace_count = 1;
    jt_page_add(page, JT_BLOCK_CHART, "Used each day", NULL)->chart = chart;
}

static void add_balance(struct jt_view *view, const json_t *balance)
{
    struct jt_page *page = &view->page;
    const char *account = jt_text_at(balance, "account");
    jt_page_add(page, JT_BLOCK_HEADING, NULL, jt_page_say(page, "%s: %s", account, unit_of(balance)));
    if (jt_number_at(balance, "granted_hours") > 0) {
        add_outlook(page, balance);
        add_figures(page, balance);
        add_charts(page, balance);
    } else {
        jt_view_add_empty(view, "No grant is in force", "Its grants have ended, or are yet to start.");
    }
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    jt_page_add_link(
        page, links,
        (struct jt_link){ "Account's summary", jt_view_link(view, "/account", JT_WITH("account", account)) });
    jt_page_add_link(page, links,
                     (struct jt_link){ "Its jobs", jt_view_link(view, "/", JT_WITH("account", account)) });
}

static const char *burn_down_link(struct jt_page *page, const json_t *row, const char *path)
{
    return jt_text_equal(path, "account")
               ? jt_view_link((struct jt_view *)page, "/allocations", JT_WITH("account", jt_text_at(row, path)))
               : NULL;
}

static int build(struct jt_view *view, const json_t *document, struct jt_error *err)
{
    static const struct jt_list_column headings[] = {
        { "Account", "account" },
        { "Unit", "unit" },
        { "Granted", "granted_hours", JT_CELL_NUMBER },
        { "Used", "used_hours", JT_CELL_NUMBER },
        { "Running", "running_hours", JT_CELL_NUMBER },
        { "Left", "balance_hours", JT_CELL_NUMBER },
        { "Per day", "burn_hours_per_day", JT_CELL_NUMBER },
        { "Runs out", "runs_out" },
        { "Expires", "to" },
        { 0 },
    };
    (void)err;
    struct jt_page *page = &view->page;
    const json_t *balances = jt_json_at(document, "balances");
    size_t count = json_array_size(balances);
    page->title = "Allocations";
    page->subtitle = "Today's balances. Each counts everyone who shares its grants.";
    page->link_for = burn_down_link;
    if (!count) {
        jt_view_add_empty(
            view, "No grants to show",
            "An account is listed for its members and coordinators, once an admin has granted it hours.");
        return 0;
    }
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (jt_text_at(view->call->parameters, "account"))
        jt_page_add_link(page, links, (struct jt_link){ "All accounts", jt_view_link(view, "/allocations", NULL) });
    jt_view_add_downloads(view);
    if (count > JT_BURN_DOWNS_MAX)
        jt_page_add_table(page, NULL, headings, balances);
    for (size_t i = 0; count <= JT_BURN_DOWNS_MAX && i < count; i++)
        add_balance(view, json_array_get(balances, i));
    return 0;
}

int jt_web_allocations(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_view_ask(call, json_copy(call->parameters), err), build, err);
}
