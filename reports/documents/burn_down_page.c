#include "reports/documents/burn_down_page.h"

#include "lib/base/text.h"
#include "reports/documents/job_page/parts.h"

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

static void add_balance(struct jt_page *page, const json_t *balance)
{
    jt_page_add(page, JT_BLOCK_HEADING, NULL,
                jt_page_say(page, "%s: %s", jt_text_at(balance, "account"), unit_of(balance)));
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
    jt_page_add_link(page, links,
                     (struct jt_link){ "Account's summary", page->link_for(page, account, "account") });
    jt_page_add_link(page, links, (struct jt_link){ "Its jobs", page->link_for(page, account, "jobs") });
}

void jt_burn_down_page(struct jt_page *page, const json_t *balances)
{
    if (!json_array_size(balances))
        jt_page_add(page, JT_BLOCK_FINDING, "No grants to show",
                    "An account is listed for its members and coordinators, once an admin has granted it hours.");
    for (size_t i = 0; i < json_array_size(balances); i++)
        add_balance(page, json_array_get(balances, i));
}
