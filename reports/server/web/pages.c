/* The routes of the web pages. A question's page gets a form for its parameters and its downloads, unless it has a
 * handler of its own in the table at the end. */
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "model/charge/calendar.h"
#include "reports/documents/summary_page.h"
#include "reports/questions/table.h"
#include "reports/server/web/view.h"

extern const char jt_web_js[];

enum { DEFAULT_DAYS = 30 };

static int decorate_plainly(struct jt_view *view, const json_t *document, struct jt_error *err)
{
    (void)document;
    (void)err;
    const struct jt_route *route = view->call->route;
    size_t first = view->page.count;
    jt_view_add_downloads(view);
    struct jt_block *form = jt_route_option(route, 0) ? jt_view_add_form(view, "Show", NULL) : NULL;
    for (size_t i = 0; jt_route_option(route, i); i++) {
        const char *name = jt_route_option(route, i)->name;
        const char *label = jt_page_say(&view->page, "%c%s", g_ascii_toupper(*name), name + 1);
        jt_view_add_field(view, form, (struct jt_control){ JT_CONTROL_TEXT, name, label });
    }
    jt_view_move_up(view, first);
    return 0;
}

static int show_plainly(struct jt_call *call, struct jt_error *err)
{
    json_auto_t *document = jt_call_ask(call, call->parameters, err);
    return jt_view_show(call, document, decorate_plainly, err);
}

static bool has_days(const json_t *parameters)
{
    return jt_text_at(parameters, "from") || jt_text_at(parameters, "to");
}

static int read_today(struct jt_call *call, int64_t *today, struct jt_error *err)
{
    g_autoptr(GTimeZone) zone = jt_call_db(call, err) ? jt_site_zone(call->db, err) : NULL;
    if (!zone)
        return -1;
    *today = jt_local_day(zone, jt_now_ms());
    return 0;
}

/* Shows a page that adds up a period: the last 30 days if the request names none, and all time for "all". */
static int show_period(struct jt_call *call, jt_view_decorator *decorate, struct jt_error *err)
{
    int64_t today;
    if (read_today(call, &today, err) < 0)
        return -1;
    if (has_days(call->parameters)) /* the form sends the period along with the days that replace it */
        json_object_del(call->parameters, "period");
    json_auto_t *parameters = json_copy(call->parameters);
    const char *period = jt_text_at(parameters, "period");
    if (jt_text_equal(period, "all"))
        json_object_del(parameters, "period");
    else if (!period && !has_days(parameters))
        json_object_set_new(parameters, "from", jt_json_day(today + 1 - DEFAULT_DAYS));
    json_auto_t *document = jt_call_ask(call, parameters, err);
    return jt_view_show(call, document, decorate, err);
}

static void add_choices(struct jt_view *view, int64_t today)
{
    struct jt_page *page = &view->page;
    struct jt_short_text date = jt_time_format(today * JT_DAY);
    const json_t *asked = view->call->parameters;
    const char *const choices[][2] = { { "Last 30 days" },
                                       { "This month", jt_page_say(page, "%.7s", date.text) },
                                       { "Last month", "last-month" },
                                       { "This year", jt_page_say(page, "%.4s", date.text) },
                                       { "All time", "all" } };
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    for (size_t i = 0; i < JT_COUNT(choices); i++)
        jt_page_add_link(
            page, links,
            (struct jt_link){
                choices[i][0],
                jt_view_link_again(view, NULL, JT_WITH("from", NULL, "to", NULL, "period", choices[i][1])),
                !has_days(asked) && jt_text_equal(jt_text_at(asked, "period"), choices[i][1]) });
}

/* Puts links to the common periods, the downloads and the filters at the top. */
static int add_periods(struct jt_view *view, const json_t *document, struct jt_error *err)
{
    (void)document;
    int64_t today;
    if (read_today(view->call, &today, err) < 0)
        return -1;
    size_t first = view->page.count;
    add_choices(view, today);
    jt_view_add_downloads(view);
    struct jt_block *form = jt_view_add_form(view, "Show", JT_WITH("period", "by", "state", "finding"));
    for (const struct jt_control *field = jt_view_rare_filters; field->name; field++) {
        bool subject = jt_text_equal(field->name, view->call->route->path + 1) &&
                       jt_text_at(view->call->parameters, field->name);
        jt_view_add_field(view, form, subject ? (struct jt_control){ JT_CONTROL_HIDDEN, field->name } : *field);
    }
    jt_view_move_up(view, first);
    return 0;
}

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

/* Gives daily charts an axis of dates, so that the value under the pointer comes with its date. */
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

static int decorate_summary(struct jt_view *view, const json_t *summary, struct jt_error *err)
{
    struct jt_page *page = &view->page;
    const char *kind = jt_text_at(summary, "kind"), *name = jt_text_at(summary, "name");
    if (!jt_text_equal(kind, "cluster") && !jt_text_equal(name, jt_web_own(view->call->viewer, kind)))
        view->section = "/usage";
    link_findings(view, summary);
    date_charts(page, summary);
    if (jt_usage_is_empty(summary)) {
        page->count = 0;
        jt_usage_say_empty(page);
    }
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (!jt_usage_is_empty(summary))
        jt_page_add_link(
            page, links,
            (struct jt_link){ "List these jobs",
                              jobs_link(view, summary, jt_text_at(view->call->parameters, "finding")) });
    if (jt_text_equal(kind, "account") && json_array_size(jt_json_at(summary, "balances")))
        jt_page_add_link(
            page, links,
            (struct jt_link){ "Burn-down", jt_view_link(view, "/allocations", JT_WITH("account", name)) });
    return add_periods(view, summary, err);
}

static int show_summary(struct jt_call *call, struct jt_error *err)
{
    const char *kind = call->route->question->argument.name, *own = jt_web_own(call->viewer, kind);
    if (own && !jt_text_at(call->parameters, kind))
        json_object_set_new(call->parameters, kind, json_string(own));
    return show_period(call, decorate_summary, err);
}

static int decorate_usage(struct jt_view *view, const json_t *usage, struct jt_error *err)
{
    const json_t *by = jt_json_at(usage, "by");
    const char *only_key = json_array_size(by) == 1 ? json_string_value(json_array_get(by, 0)) : NULL;
    size_t first = view->page.count;
    struct jt_block *links = jt_page_add(&view->page, JT_BLOCK_LINKS, "By", NULL);
    for (const char *const *key = jt_usage_keys; *key && !jt_usage_is_empty(usage); key++)
        jt_page_add_link(&view->page, links,
                         (struct jt_link){ *key, jt_view_link_again(view, NULL, JT_WITH("by", *key)),
                                           jt_text_equal(only_key, *key) });
    jt_view_move_up(view, first);
    return add_periods(view, usage, err);
}

static int show_usage(struct jt_call *call, struct jt_error *err)
{
    return show_period(call, decorate_usage, err);
}

static int show_waste(struct jt_call *call, struct jt_error *err)
{
    return show_period(call, add_periods, err);
}

static int decorate_allocations(struct jt_view *view, const json_t *document, struct jt_error *err)
{
    (void)err;
    size_t first = view->page.count;
    if (!json_array_size(jt_json_at(document, "balances")))
        return 0;
    struct jt_block *links = jt_page_add(&view->page, JT_BLOCK_LINKS, NULL, NULL);
    if (jt_text_at(view->call->parameters, "account"))
        jt_page_add_link(&view->page, links,
                         (struct jt_link){ "All accounts", jt_view_link(view, view->call->route->path, NULL) });
    jt_view_add_downloads(view);
    jt_view_move_up(view, first);
    return 0;
}

static int show_allocations(struct jt_call *call, struct jt_error *err)
{
    json_auto_t *document = jt_call_ask(call, call->parameters, err);
    return jt_view_show(call, document, decorate_allocations, err);
}

static int send_script(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    jt_http_send(call->reply, 200, "text/javascript; charset=utf-8", jt_web_js);
    return 0;
}

static jt_handler *handler_of(const struct jt_question *question)
{
    static const struct {
        const struct jt_question *question;
        jt_handler *handle;
    } handlers[] = {
        { &jt_jobs_question, jt_web_jobs },           { &jt_job_question, jt_web_job },
        { &jt_compare_question, jt_web_compare },     { &jt_user_question, show_summary },
        { &jt_account_question, show_summary },       { &jt_cluster_question, show_summary },
        { &jt_usage_question, show_usage },           { &jt_waste_question, show_waste },
        { &jt_burn_down_question, show_allocations },
    };
    for (size_t i = 0; i < JT_COUNT(handlers); i++)
        if (handlers[i].question == question)
            return handlers[i].handle;
    return show_plainly;
}

void jt_web_add_routes(GArray *routes)
{
    static const struct jt_route script = {
        "/web.js",        NULL, "The pages' script", JT_FOR_ANYONE, .handle = send_script, .browser = true,
        .unmetered = true
    };
    for (const struct jt_question *const *each = JT_ALL_QUESTIONS; *each; each++) {
        const struct jt_question *question = *each;
        struct jt_route route = {
            .path = question->web.path,
            .summary = question->syntax.summary,
            .access = question->web.for_admins ? JT_FOR_ADMINS : question->access,
            .formats = JT_AS_HTML | JT_AS_PDF | JT_AS_CSV,
            .question = question,
            .handle = handler_of(question),
            .browser = true,
        };
        if (route.path)
            g_array_append_val(routes, route);
    }
    g_array_append_val(routes, script);
}
