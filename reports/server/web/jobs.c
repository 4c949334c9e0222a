/* What the web adds to the pages about jobs: the list's search and sorting, a report's links, and the form that
 * compares jobs. */
#include <errno.h>
#include <string.h>

#include "lib/base/units.h"
#include "model/findings/findings.h"
#include "model/run/states.h"
#include "reports/questions/table.h"
#include "reports/server/web/view.h"

#define PAGE_SIZE "50"
#define CSV_MAX "10000"
enum { REFRESH_SECONDS = 15 };

static enum jt_tone tone_of(const json_t *job, const char *path)
{
    const char *state = jt_text_at(job, "state");
    const char *severity = jt_text_at(json_array_get(jt_json_at(job, "findings"), 0), "severity");
    if (strcmp(path, "state") == 0 && state && jt_state_is(state, JT_STATE_UNSUCCESSFUL))
        return JT_TONE_POOR;
    if (strcmp(path, "state") == 0 && jt_text_equal(state, "running"))
        return json_is_true(jt_json_at(job, "stale")) ? JT_TONE_PLAIN : JT_TONE_GOOD;
    if (strcmp(path, "finding") == 0 && jt_text_equal(severity, "critical"))
        return JT_TONE_POOR;
    if (strcmp(path, "finding") == 0 && jt_text_equal(severity, "warning"))
        return JT_TONE_FAIR;
    return JT_TONE_PLAIN;
}

/* The first click on a heading brings up the worst, and a second turns the order round. */
static void link_heading(struct jt_view *view, struct jt_page_table *table, size_t c)
{
    const struct jt_list_column *column = &table->sources[c];
    const char *now = jt_text_at(view->call->parameters, "sort");
    bool ascending = column->kind == JT_CELL_PERCENT;
    if (strcmp(now ? now : "start", column->sort) == 0) {
        ascending = !jt_text_equal(jt_text_at(view->call->parameters, "order"), "asc");
        table->orders[c] = ascending ? "descending" : "ascending";
    }
    table->links[c] =
        jt_view_link_again(view, NULL, JT_WITH("sort", column->sort, "order", ascending ? "asc" : NULL));
}

static bool same_in_all(const json_t *jobs, const char *path, const char *value)
{
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!jt_text_equal(jt_text_at(json_array_get(jobs, i), path), value))
            return false;
    return true;
}

/* A column of only the viewer's own name, or of only one cluster, tells nothing. */
static bool tells_nothing(const struct jt_view *view, const json_t *jobs, const char *path)
{
    const char *person = jt_web_own(view->call->viewer, "user");
    if (strcmp(path, "user") == 0)
        return person && same_in_all(jobs, path, person);
    return strcmp(path, "cluster") == 0 && same_in_all(jobs, path, jt_text_at(json_array_get(jobs, 0), path));
}

static void add_table(struct jt_view *view, const json_t *list)
{
    const json_t *jobs = jt_json_at(list, "jobs");
    struct jt_list shown = view->call->route->question->lists[0];
    g_autofree struct jt_list_column *columns = jt_list_columns(&shown, list);
    for (struct jt_list_column *column = columns; column->path; column++) {
        if (tells_nothing(view, jobs, column->path))
            column->title = NULL;
        if (column->kind == JT_CELL_NAME) /* a browser has more room for names than a terminal */
            column->kind = JT_CELL_TEXT;
    }
    shown.columns = columns;
    size_t place = view->page.count;
    jt_page_add_list(&view->page, &shown, list);
    struct jt_page_table *table = &view->page.blocks[place].table;
    for (size_t c = 0; c < table->columns; c++) {
        if (table->sources[c].sort)
            link_heading(view, table, c);
        for (size_t r = 1; r < table->rows; r++) {
            table->tones[r * table->columns + c] = tone_of(json_array_get(jobs, r - 1), table->sources[c].path);
            if (strcmp(table->sources[c].path, "name") == 0)
                table->links[r * table->columns + c] = table->links[r * table->columns];
        }
    }
}

static void add_search_form(struct jt_view *view)
{
    static const char *const states[] = { "running",       "completed", "failed",    "cancelled", "timeout",
                                          "out_of_memory", "node_fail", "preempted", NULL };
    const char **findings = jt_page_alloc(&view->page, JT_FINDINGS_MAX, sizeof *findings);
    jt_finding_ids(findings);
    struct jt_block *form = jt_view_add_form(view, "Search", JT_WITH("sort", "order", "limit"));
    jt_view_add_field(view, form, (struct jt_control){ JT_CONTROL_SEARCH, "search", "Name or id" });
    jt_view_add_field(view, form, (struct jt_control){ JT_CONTROL_TEXT, "state", "State", .choices = states });
    jt_view_add_field(view, form,
                      (struct jt_control){ JT_CONTROL_TEXT, "finding", "Finding", .choices = findings });
    for (const struct jt_control *field = jt_view_rare_filters; field->name; field++)
        jt_view_add_field(view, form, *field);
    jt_view_add_field(
        view, form,
        (struct jt_control){ JT_CONTROL_TEXT, "period", "Period", .example = "2026-Q1", .fold = JT_MORE_FILTERS });
}

/* The filters in words, so that a PDF says what it lists. NULL if there are none. */
static const char *filters_of(struct jt_view *view)
{
    const char *name, *text = NULL;
    json_t *value;
    json_object_foreach (view->call->parameters, name, value)
        if (!g_strv_contains(JT_WITH("sort", "order", "limit", "cursor"), name))
            text = jt_page_say(&view->page, "%s%s %s", text ? jt_page_say(&view->page, "%s; ", text) : "With ",
                               name, jt_page_clip(&view->page, json_string_value(value), 60));
    return text;
}

static void add_paging(struct jt_view *view, const char *cursor)
{
    struct jt_page *page = &view->page;
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (page->subtitle)
        jt_page_add_link(page, links, "Clear the filters", jt_view_link(view, "/", NULL));
    if (jt_text_at(view->call->parameters, "cursor"))
        jt_page_add_link(page, links, "First page", jt_view_link_again(view, NULL, NULL));
    if (cursor)
        jt_page_add_link(page, links, "Next page", jt_view_link_again(view, NULL, JT_WITH("cursor", cursor)));
}

static void say_no_jobs(struct jt_view *view)
{
    struct jt_page *page = &view->page;
    if (page->subtitle)
        jt_page_add(page, JT_BLOCK_FINDING, "No jobs match", "Try a shorter search, or fewer filters.");
    else if (jt_viewer_is_admin(view->call->viewer))
        jt_page_add(page, JT_BLOCK_FINDING, "No jobs yet",
                    "Jobs appear once jobtally-ingest runs, or jobtally import has read the scheduler's records.");
    else
        jt_page_add(page, JT_BLOCK_FINDING, "No jobs yet",
                    "A job appears here soon after it starts. Jobs that wait in the queue are not listed.");
}

/* The table here has fewer columns than the question's, and more links, so it is made anew. */
static void fill_list(struct jt_view *view, const json_t *list)
{
    struct jt_page *page = &view->page;
    const char *cursor = jt_text_at(list, "next_cursor");
    bool has_jobs = json_array_size(jt_json_at(list, "jobs")) > 0;
    page->subtitle = filters_of(view);
    add_search_form(view);
    if (has_jobs)
        add_table(view, list);
    else
        say_no_jobs(view);
    if (cursor && view->call->format == JT_AS_PDF)
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "This is one page of the list.");
    add_paging(view, cursor);
    if (has_jobs)
        jt_view_add_downloads(view);
}

static json_t *ask_list(struct jt_view *view, struct jt_error *err)
{
    struct jt_call *call = view->call;
    json_auto_t *parameters = json_pack("{ss}", "limit", PAGE_SIZE);
    json_object_update(parameters, call->parameters);
    if (jt_parse_count(jt_text_at(parameters, "limit")) > JT_TABLE_ROWS_MAX) /* or the next page would skip some */
        json_object_set_new(parameters, "limit", json_sprintf("%d", JT_TABLE_ROWS_MAX));
    if (call->format == JT_AS_CSV) {
        json_object_del(parameters, "cursor");
        json_object_set_new(parameters, "limit", json_string(CSV_MAX));
    }
    json_auto_t *list = jt_call_ask(call, parameters, err);
    /* A CSV has the whole list or nothing, since its sums would be wrong without a sign of it. */
    if (call->format == JT_AS_CSV && jt_text_at(list, "next_cursor")) {
        jt_fail(err, EINVAL, "more than " CSV_MAX " jobs match");
        jt_hint(err, "Choose a shorter period, or run: jobtally export");
        return NULL;
    }
    return json_incref(list);
}

const struct jt_web_page jt_web_jobs = { &jt_jobs_question, ask_list, fill_list };

static void fill_job(struct jt_view *view, const json_t *job)
{
    struct jt_page *page = &view->page;
    const char *user = jt_text_at(job, "user"), *name = jt_text_at(job, "name");
    view->section = "/";
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (json_is_true(jt_json_at(job, "provisional"))) {
        view->refresh_seconds = REFRESH_SECONDS;
        if (jt_text_at(job, "last_sample"))
            links->label = jt_page_say(page, "As of %s", jt_figure(job, "last_sample", JT_CELL_TIME).text);
        jt_page_add_link(page, links, "Refresh", jt_view_link_again(view, NULL, NULL));
    }
    if (name)
        jt_page_add_link(page, links, "Jobs like this",
                         jt_view_link(view, "/", JT_WITH("search", name, "user", user)));
    jt_page_add_link(page, links, "User's summary", jt_view_link_for(page, job, "user"));
    jt_page_add_link(page, links, "Account's summary", jt_view_link_for(page, job, "account"));
    jt_view_add_downloads(view);
    jt_view_add_answer(view, job);
}

const struct jt_web_page jt_web_job = { &jt_job_question, NULL, fill_job };

/* Until jobs are named, the document is null and the page has only its form. */
static json_t *ask_comparison(struct jt_view *view, struct jt_error *err)
{
    struct jt_call *call = view->call;
    if (!jt_text_at(call->parameters, "id") && call->format == JT_AS_HTML)
        return json_null();
    return jt_call_ask(call, call->parameters, err);
}

static void fill_comparison(struct jt_view *view, const json_t *comparison)
{
    struct jt_block *form = jt_view_add_form(view, "Compare", NULL);
    jt_view_add_field(view, form,
                      (struct jt_control){ JT_CONTROL_SEARCH, "id", "Job ids", .example = "4711, 4712, 4720_3" });
    jt_view_add_field(view, form,
                      (struct jt_control){ JT_CONTROL_TEXT, "cluster", "Cluster, if there are several" });
    if (json_is_null(comparison)) {
        view->page.title = "Compare jobs";
        view->page.subtitle = "Name two or more jobs that did the same work, to see which size is the fastest and "
                              "which the cheapest.";
        return;
    }
    jt_view_add_downloads(view);
    jt_view_add_answer(view, comparison);
}

const struct jt_web_page jt_web_compare = { &jt_compare_question, ask_comparison, fill_comparison };
