/* The pages that add up a period: summaries, usage and waste. */
#include <math.h>

#include "lib/base/memory.h"
#include "reports/documents/job_page/parts.h"
#include "reports/questions/summary/summary.h"
#include "reports/server/web/view.h"

enum { WASTERS_MAX = 10 };

static const char *jobs_link(struct jt_view *view, const json_t *document, const char *finding)
{
    return jt_view_link_again(view, "/",
                              JT_WITH("period", NULL, "from", jt_text_at(document, "from"), "to",
                                      jt_text_at(document, "to"), "finding", finding));
}

static void link_findings(struct jt_view *view, const json_t *summary)
{
    struct jt_page *page = &view->page;
    const json_t *findings = jt_json_at(summary, "findings");
    for (size_t b = 0, f = 0; b < page->count && f < json_array_size(findings); b++) {
        const json_t *finding = json_array_get(findings, f);
        struct jt_block *block = &page->blocks[b];
        if (block->kind != JT_BLOCK_FINDING || !jt_text_equal(block->value, jt_text_at(finding, "id")))
            continue;
        jt_page_add_link(page, block,
                         (struct jt_link){ "The worst job", jt_view_job_link(view, jt_json_at(finding, "worst")) });
        jt_page_add_link(page, block, (struct jt_link){ "All such jobs", jobs_link(view, summary, block->value) });
        f++;
    }
}

/* So that the value under the pointer comes with its date. */
static void date_charts(struct jt_page *page, const json_t *summary)
{
    const char *first = jt_text_at(json_array_get(jt_json_at(summary, "over_time"), 0), "from");
    struct jt_axis days = { "day", JT_UNIT_DAYS };
    if (!jt_text_equal(jt_text_at(summary, "step"), "day") || !first || !jt_date_parse(first, &days.first_day))
        return;
    for (struct jt_block *block = page->blocks; block < page->blocks + page->count; block++)
        if (block->kind == JT_BLOCK_CHART && block->chart.kind == JT_CHART_LINE) {
            days.least = block->chart.x.least;
            block->chart.x = days;
        }
}

static bool is_empty(const json_t *usage)
{
    return !json_array_size(jt_json_at(usage, "rows")) && !(jt_number_at(usage, "running.core_hours") > 0);
}

static void say_empty(struct jt_view *view)
{
    jt_view_add_empty(view, "No runs in this period", "Choose a longer period, or fewer filters.");
}

/* Whose summary of that kind is "mine", or NULL. An account's token stands for its account. */
static const char *own_subject(const struct jt_viewer *viewer, const char *kind)
{
    if (jt_text_equal(kind, "account"))
        return viewer->is_person || jt_viewer_is_admin(viewer) ? NULL : viewer->name;
    return jt_text_equal(kind, "user") ? jt_web_person(viewer) : NULL;
}

static int build_summary(struct jt_view *view, const json_t *summary, struct jt_error *err)
{
    struct jt_page *page = &view->page;
    const char *kind = jt_text_at(summary, "kind"), *name = jt_text_at(summary, "name");
    if (!jt_text_equal(kind, "cluster") && !jt_text_equal(name, own_subject(view->call->viewer, kind)))
        view->section = "/usage";
    jt_summary_page(page, summary);
    link_findings(view, summary);
    date_charts(page, summary);
    if (is_empty(summary)) {
        page->count = 0;
        say_empty(view);
    }
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (!is_empty(summary))
        jt_page_add_link(
            page, links,
            (struct jt_link){ "List these jobs",
                              jobs_link(view, summary, jt_text_at(view->call->parameters, "finding")) });
    if (jt_text_equal(kind, "account") && json_array_size(jt_json_at(summary, "balances")))
        jt_page_add_link(
            page, links,
            (struct jt_link){ "Burn-down", jt_view_link(view, "/allocations", JT_WITH("account", name)) });
    return jt_view_add_periods(view, err);
}

int jt_web_summary(struct jt_call *call, struct jt_error *err)
{
    const char *kind = call->route->path + 1, *own = own_subject(call->viewer, kind);
    if (own && !jt_text_at(call->parameters, kind))
        json_object_set_new(call->parameters, kind, json_string(own));
    return jt_view_show(call, jt_view_ask(call, jt_period_parameters(call, err), err), build_summary, err);
}

static const struct jt_list_column figures[] = {
    { "Runs", "runs", JT_CELL_NUMBER },
    { "Core h", "core_hours", JT_CELL_NUMBER },
    { "Charged h", "charged_hours", JT_CELL_NUMBER },
    { "Wasted h", "wasted_hours", JT_CELL_NUMBER },
    { "Failed h", "failed_hours", JT_CELL_NUMBER },
    { "Timed out h", "timeout_hours", JT_CELL_NUMBER },
    { "Mean wait", "mean_wait_seconds", JT_CELL_SECONDS },
    { "CPU", "cpu_efficiency", JT_CELL_PERCENT },
    { "Memory", "memory_efficiency", JT_CELL_PERCENT },
    { "GPU", "gpu_utilization", JT_CELL_PERCENT },
    { "Measured", "coverage", JT_CELL_PERCENT },
    { 0 },
};

static void add_usage_table(struct jt_page *page, const json_t *by, const json_t *rows)
{
    size_t keys = json_array_size(by);
    struct jt_list_column *headings = jt_page_alloc(page, keys + JT_COUNT(figures), sizeof *headings);
    for (size_t k = 0; k < keys; k++) {
        const char *key = json_string_value(json_array_get(by, k));
        headings[k] = (struct jt_list_column){ jt_page_say(page, "%c%s", g_ascii_toupper(*key), key + 1), key };
    }
    for (size_t i = 0; i < JT_COUNT(figures); i++)
        headings[keys + i] = figures[i];
    jt_page_add_table(page, NULL, headings, rows);
}

static void add_totals(struct jt_view *view, const json_t *usage)
{
    static const char *const totals[][2] = { { "Runs", "total.runs" },
                                             { "Charged hours", "total.charged_hours" },
                                             { "Measured and idle", "total.wasted_hours" },
                                             { "In failed runs", "total.failed_hours" },
                                             { "In runs that timed out", "total.timeout_hours" } };
    struct jt_page *page = &view->page;
    const char *from = jt_text_at(usage, "from"), *to = jt_text_at(usage, "to");
    page->subtitle = jt_page_say(page, "Finished runs%s%s%s%s", from ? ", from " : "", from ? from : "",
                                 to ? ", before " : "", to ? to : "");
    if (is_empty(usage))
        say_empty(view);
    for (size_t i = 0; !is_empty(usage) && i < JT_COUNT(totals); i++)
        jt_page_add(page, JT_BLOCK_FIGURE, totals[i][0], NULL)->value =
            has(usage, totals[i][1]) ? jt_page_say(page, "%s%s", NUMBER(usage, totals[i][1]), i > 1 ? " h" : "")
                                     : "not known";
    if (jt_number_at(usage, "running.core_hours") > 0)
        jt_page_add(page, JT_BLOCK_NOTE, NULL,
                    jt_page_say(page, "Not included: about %s charged hours of runs that are not final yet.",
                                NUMBER(usage, "running.charged_hours")));
}

static int build_usage(struct jt_view *view, const json_t *usage, struct jt_error *err)
{
    static const char *const keys[] = { "user", "account", "cluster", "partition", "class", "month", "day" };
    struct jt_page *page = &view->page;
    const json_t *by = jt_json_at(usage, "by");
    page->title = "Usage";
    add_totals(view, usage);
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, "By", NULL);
    for (size_t i = 0; !is_empty(usage) && i < JT_COUNT(keys); i++)
        jt_page_add_link(page, links,
                         (struct jt_link){ keys[i], jt_view_link_again(view, NULL, JT_WITH("by", keys[i])),
                                           json_array_size(by) == 1 &&
                                               jt_text_equal(json_string_value(json_array_get(by, 0)), keys[i]) });
    add_usage_table(page, by, jt_json_at(usage, "rows"));
    return jt_view_add_periods(view, err);
}

int jt_web_usage(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_view_ask(call, jt_period_parameters(call, err), err), build_usage, err);
}

/* Of the first rows that have anything at that path. */
static void add_bars(struct jt_page *page, const char *label, const json_t *rows, const char *name,
                     const char *path)
{
    const char **names = jt_page_alloc(page, WASTERS_MAX, sizeof *names);
    double *values = jt_page_alloc(page, WASTERS_MAX, sizeof *values);
    struct jt_trace *trace = jt_page_alloc(page, 1, sizeof *trace);
    size_t count = 0;
    for (; count < WASTERS_MAX && jt_number_at(json_array_get(rows, count), path) > 0; count++) {
        const json_t *row = json_array_get(rows, count);
        names[count] = jt_text_at(row, name) ? jt_page_clip(page, jt_text_at(row, name), 32) : "unknown";
        values[count] = jt_number_at(row, path);
    }
    trace->y = values;
    if (count)
        jt_page_add(page, JT_BLOCK_CHART, label, NULL)->chart =
            (struct jt_chart){ JT_CHART_BAR,   .y = { "charged hours" }, .count = count,
                               .names = names, .traces = trace,          .trace_count = 1 };
}

static void add_worst_jobs(struct jt_page *page, const json_t *findings)
{
    static const struct jt_list_column headings[] = {
        { "Finding", "id" },
        { "Runs", "runs", JT_CELL_NUMBER },
        { "At stake h", "at_stake_hours", JT_CELL_NUMBER },
        { "Worst job", "job_id" },
        { "Its user", "user" },
        { "Its hours at stake", "finding.at_stake_hours", JT_CELL_NUMBER },
        { 0 },
    };
    json_t *rows = json_deep_copy(findings), *row;
    size_t i;
    json_array_foreach (rows, i, row)
        json_object_update(row, json_object_get(row, "worst"));
    if (json_array_size(rows))
        jt_page_add(page, JT_BLOCK_HEADING, NULL, "Findings, the costliest first");
    jt_page_add_table(page, NULL, headings, rows);
    json_decref(rows);
}

static int build_waste(struct jt_view *view, const json_t *summary, struct jt_error *err)
{
    struct jt_page *page = &view->page;
    const json_t *rows = jt_json_at(summary, "rows");
    page->title = "Waste";
    add_totals(view, summary);
    add_bars(page, "Measured and idle, by user", rows, "user", "wasted_hours");
    add_bars(page, "At stake, by finding", jt_json_at(summary, "findings"), "id", "at_stake_hours");
    add_worst_jobs(page, jt_json_at(summary, "findings"));
    if (json_array_size(rows))
        jt_page_add(page, JT_BLOCK_HEADING, NULL, "Users, the most wasted hours first");
    add_usage_table(page, jt_json_at(summary, "by"), rows);
    return jt_view_add_periods(view, err);
}

int jt_web_waste(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_view_ask(call, jt_period_parameters(call, err), err), build_waste, err);
}
