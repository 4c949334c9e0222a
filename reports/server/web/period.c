/* The period of the pages that add things up. Beyond the queries' own there is "all". */
#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "model/charge/calendar.h"
#include "reports/render/values.h"
#include "reports/server/web/view.h"

enum { USUAL_DAYS = 30 };

static bool has_days(const json_t *parameters)
{
    return jt_text_at(parameters, "from") || jt_text_at(parameters, "to");
}

static int read_today(struct jt_call *call, int64_t *today, struct jt_error *err)
{
    GTimeZone *zone = jt_call_db(call, err) ? jt_site_zone(call->db, err) : NULL;
    if (!zone)
        return -1;
    *today = jt_local_day(zone, jt_now_ms());
    g_time_zone_unref(zone);
    return 0;
}

json_t *jt_period_parameters(struct jt_call *call, struct jt_error *err)
{
    int64_t today;
    if (read_today(call, &today, err) < 0)
        return NULL;
    if (has_days(call->parameters)) /* the form sends the period along with the days that replace it */
        json_object_del(call->parameters, "period");
    json_t *parameters = json_copy(call->parameters);
    const char *period = jt_text_at(parameters, "period");
    if (jt_text_equal(period, "all"))
        json_object_del(parameters, "period");
    else if (!period && !has_days(parameters))
        json_object_set_new(parameters, "from", jt_json_day(today + 1 - USUAL_DAYS));
    return parameters;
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

int jt_view_add_periods(struct jt_view *view, struct jt_error *err)
{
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
    jt_view_move_up(view, first, 0);
    return 0;
}

const struct jt_control jt_view_rare_filters[] = {
    { JT_CONTROL_DATE, "from", "From", .fold = JT_MORE_FILTERS },
    { JT_CONTROL_DATE, "to", "Before", .fold = JT_MORE_FILTERS },
    { JT_CONTROL_TEXT, "user", "User", .fold = JT_MORE_FILTERS },
    { JT_CONTROL_TEXT, "account", "Account", .fold = JT_MORE_FILTERS },
    { JT_CONTROL_TEXT, "cluster", "Cluster", .fold = JT_MORE_FILTERS },
    { JT_CONTROL_TEXT, "partition", "Partition", .fold = JT_MORE_FILTERS },
    { 0 },
};
