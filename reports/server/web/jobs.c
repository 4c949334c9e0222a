/* The list of jobs. */
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "model/findings/findings.h"
#include "reports/render/values.h"
#include "reports/server/web/view.h"

#define PAGE_SIZE "50"
#define CSV_MAX "10000"

static const struct column {
    struct jt_list_column heading;
    const char *sort;
    bool ascending; /* at the first click, which brings up the worst */
} columns[] = {
    { { "Job", "job_id" } },
    { { "Name", "name" } },
    { { "User", "user", JT_CELL_NAME } },
    { { "Cluster", "cluster", JT_CELL_NAME } },
    { { "State", "state" } },
    { { "CPU", "cpu.efficiency", JT_CELL_PERCENT }, "cpu_efficiency", true },
    { { "Memory", "memory.efficiency", JT_CELL_PERCENT }, "memory_efficiency", true },
    { { "GPU", "gpu.utilization", JT_CELL_PERCENT }, "gpu_utilization", true },
    { { "Charged h", "charge.charged_hours", JT_CELL_NUMBER }, "charged_hours" },
    { { "Cores", "allocated.cores", JT_CELL_NUMBER } },
    { { "Elapsed", "elapsed_seconds", JT_CELL_SECONDS }, "elapsed" },
    { { "Start", "start", JT_CELL_TIME }, "start" },
    { { "Finding", "finding" } },
};

static bool same_in_all(const json_t *jobs, const char *path, const char *value)
{
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!jt_text_equal(jt_text_at(json_array_get(jobs, i), path), value))
            return false;
    return true;
}

static enum jt_tone tone_of(const json_t *row, const char *path)
{
    static const char *const bad[] = { "failed", "timeout", "out_of_memory", "node_fail", "boot_fail", NULL };
    const char *text = jt_text_at(row, path), *severity = jt_text_at(row, "severity");
    if (text && strcmp(path, "state") == 0)
        return g_strv_contains(bad, text)       ? JT_TONE_POOR
               : jt_text_equal(text, "running") ? JT_TONE_GOOD
                                                : JT_TONE_PLAIN;
    if (text && strcmp(path, "finding") == 0)
        return jt_text_equal(severity, "critical")  ? JT_TONE_POOR
               : jt_text_equal(severity, "warning") ? JT_TONE_FAIR
                                                    : JT_TONE_PLAIN;
    return JT_TONE_PLAIN;
}

/* A second click turns the order round. */
static void link_heading(struct jt_view *view, struct jt_page_table *table, size_t c, const struct column *column)
{
    const char *now = jt_text_at(view->call->parameters, "sort");
    bool ascending = column->ascending;
    if (strcmp(now ? now : "start", column->sort) == 0) {
        ascending = !jt_text_equal(jt_text_at(view->call->parameters, "order"), "asc");
        table->orders[c] = ascending ? "descending" : "ascending";
    }
    table->links[c] =
        jt_view_link_again(view, NULL, JT_WITH("sort", column->sort, "order", ascending ? "asc" : NULL));
}

static void dress_table(struct jt_view *view, struct jt_page_table *table, const json_t *rows)
{
    const struct column *column = columns;
    for (size_t c = 0; c < table->columns; c++) {
        while (column->heading.title != table->cells[c])
            column++;
        if (column->sort)
            link_heading(view, table, c, column);
        for (size_t r = 1; r < table->rows; r++) {
            table->tones[r * table->columns + c] = tone_of(json_array_get(rows, r - 1), column->heading.path);
            if (strcmp(column->heading.path, "name") == 0)
                table->links[r * table->columns + c] = table->links[r * table->columns];
        }
    }
}

static void add_table(struct jt_view *view, const json_t *jobs)
{
    struct jt_list_column headings[JT_COUNT(columns) + 1] = { 0 }, *next = headings;
    const char *person = jt_web_person(view->call->viewer);
    for (const struct column *c = columns; c < columns + JT_COUNT(columns); c++) {
        const char *path = c->heading.path;
        bool own = strcmp(path, "user") == 0 && person && same_in_all(jobs, path, person);
        bool one =
            strcmp(path, "cluster") == 0 && same_in_all(jobs, path, jt_text_at(json_array_get(jobs, 0), path));
        if (!own && !one)
            *next++ = c->heading;
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *row = json_copy(json_array_get(jobs, i)), *first = json_array_get(jt_json_at(row, "findings"), 0);
        json_object_set(row, "finding", json_object_get(first, "id"));
        json_object_set(row, "severity", json_object_get(first, "severity"));
        json_array_append_new(rows, row);
    }
    size_t place = view->page.count;
    jt_page_add_table(&view->page, NULL, headings, rows);
    if (view->page.count > place)
        dress_table(view, &view->page.blocks[place].table, rows);
    json_decref(rows);
}

static void add_form(struct jt_view *view)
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

/* In words, so that a PDF says what it lists. NULL if nothing narrows it. */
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
        jt_page_add_link(page, links, (struct jt_link){ "Clear the filters", jt_view_link(view, "/", NULL) });
    if (jt_text_at(view->call->parameters, "cursor"))
        jt_page_add_link(page, links, (struct jt_link){ "First page", jt_view_link_again(view, NULL, NULL) });
    if (cursor)
        jt_page_add_link(
            page, links,
            (struct jt_link){ "Next page", jt_view_link_again(view, NULL, JT_WITH("cursor", cursor)) });
}

static int build(struct jt_view *view, const json_t *list, struct jt_error *err)
{
    (void)err;
    struct jt_page *page = &view->page;
    const json_t *jobs = jt_json_at(list, "jobs");
    page->title = "Jobs";
    page->subtitle = filters_of(view);
    add_form(view);
    add_table(view, jobs);
    if (!json_array_size(jobs) && page->subtitle)
        jt_view_add_empty(view, "No jobs match", "Try a shorter search, or fewer filters.");
    else if (!json_array_size(jobs))
        jt_view_add_empty(
            view, "No jobs yet",
            jt_viewer_is_admin(view->call->viewer)
                ? "Jobs appear once jobtally-ingest runs, or jobtally import has read the scheduler's records."
                : "A job appears here soon after it starts. Jobs that wait in the queue are not listed.");
    if (jt_text_at(list, "next_cursor") && view->call->form == JT_AS_PDF)
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "This is one page of the list.");
    add_paging(view, jt_text_at(list, "next_cursor"));
    if (json_array_size(jobs))
        jt_view_add_downloads(view);
    return 0;
}

/* A CSV has the whole list or nothing, since its sums would be wrong without a sign of it. */
static json_t *whole_list(struct jt_call *call, struct jt_error *err)
{
    json_t *parameters = json_copy(call->parameters);
    json_object_del(parameters, "cursor");
    json_object_set_new(parameters, "limit", json_string(CSV_MAX));
    json_t *list = jt_view_ask(call, parameters, err);
    if (!jt_text_at(list, "next_cursor"))
        return list;
    json_decref(list);
    jt_fail(err, EINVAL, "more than " CSV_MAX " jobs match");
    jt_hint(err, "Choose a shorter period, or run: jobtally export");
    return NULL;
}

int jt_web_jobs(struct jt_call *call, struct jt_error *err)
{
    if (call->form == JT_AS_CSV)
        return jt_view_show(call, whole_list(call, err), build, err);
    json_t *parameters = json_pack("{ss}", "limit", PAGE_SIZE);
    json_object_update(parameters, call->parameters);
    if (jt_parse_count(jt_text_at(parameters, "limit")) > JT_TABLE_ROWS_MAX) /* or the next page would skip some */
        json_object_set_new(parameters, "limit", json_sprintf("%d", JT_TABLE_ROWS_MAX));
    return jt_view_show(call, jt_view_ask(call, parameters, err), build, err);
}
