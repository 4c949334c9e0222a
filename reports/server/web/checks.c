/* The pages that tell an admin whether anything is wrong: silent nodes and the audit. */
#include "reports/documents/job_page/parts.h"
#include "reports/server/web/view.h"

enum { REFRESH_SECONDS = 60, ITEMS_MAX = 20 };

static json_t *node_row(const json_t *node)
{
    const json_t *ids = jt_json_at(node, "job_ids");
    json_t *row = json_deep_copy(node);
    json_object_set_new(row, "job_id", json_deep_copy(json_array_get(ids, 0)));
    if (json_array_size(ids) > 1)
        json_object_set_new(row, "others", json_integer((json_int_t)json_array_size(ids) - 1));
    json_object_set_new(
        row, "heard",
        json_string(jt_text_at(node, "last_sample") ? jt_figure(node, "last_sample", JT_CELL_TIME).text : "none"));
    return row;
}

static int build_nodes(struct jt_view *view, const json_t *document, struct jt_error *err)
{
    static const struct jt_list_column headings[] = {
        { "Cluster", "cluster" },
        { "Node", "host" },
        { "Last sample", "heard" },
        { "Job", "job_id" },
        { "Other jobs", "others", JT_CELL_NUMBER },
        { 0 },
    };
    (void)err;
    struct jt_page *page = &view->page;
    const json_t *nodes = jt_json_at(document, "nodes");
    size_t count = json_array_size(nodes);
    view->refresh_seconds = REFRESH_SECONDS;
    page->title = "Silent nodes";
    page->subtitle = jt_page_say(page, "Nodes that hold a running job and have sent no sample since %s",
                                 jt_figure(document, "since", JT_CELL_TIME).text);
    jt_view_add_downloads(view);
    jt_page_add(page, JT_BLOCK_FINDING,
                count ? jt_page_say(page, "%zu node%s silent", count, count == 1 ? " is" : "s are")
                      : "No node is silent",
                count ? "Jobs there are charged as usual, but not measured. Check that jobtally-collector runs "
                        "and can ship its spool."
                      : "Idle nodes send nothing, and are not listed. Nor are clusters without collectors.")
        ->tone = count ? JT_TONE_FAIR : JT_TONE_GOOD;
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, node_row(json_array_get(nodes, i)));
    jt_page_add_table(page, NULL, headings, rows);
    json_decref(rows);
    return 0;
}

int jt_web_nodes(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_view_ask(call, json_copy(call->parameters), err), build_nodes, err);
}

static const char *place_of(struct jt_page *page, const json_t *item)
{
    static const char *const parts[][2] = { { "", "cluster" }, { "host ", "host" }, { "job ", "job_id" } };
    const char *place = "";
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (jt_text_at(item, parts[i][1]))
            place = jt_page_say(page, "%s%s%s%s", place, *place ? ", " : "", parts[i][0],
                                jt_text_at(item, parts[i][1]));
    if (jt_number_at(item, "at_stake_hours") > 0)
        place = jt_page_say(page, "%s%s%s charged hours at stake", place, *place ? "; " : "",
                            NUMBER(item, "at_stake_hours"));
    return place;
}

/* Only so many of each kind, so that a flood of one does not hide the others. */
static void add_items(struct jt_view *view, const json_t *audit, bool discrepancies)
{
    struct jt_page *page = &view->page;
    json_t *counts = json_object(), *item, *count;
    const char *kind;
    size_t i;
    json_array_foreach (jt_json_at(audit, "items"), i, item) {
        if (json_is_true(jt_json_at(item, "discrepancy")) != discrepancies)
            continue;
        if (!json_object_size(counts))
            jt_page_add(page, JT_BLOCK_HEADING, NULL, discrepancies ? "Discrepancies" : "Notes");
        kind = jt_text_at(item, "kind");
        json_int_t seen = json_integer_value(json_object_get(counts, kind)) + 1;
        json_object_set_new(counts, kind, json_integer(seen));
        if (seen > ITEMS_MAX)
            continue;
        struct jt_block *block = jt_page_add(page, JT_BLOCK_FINDING, discrepancies ? "Problem" : "Note",
                                             jt_page_say(page, "%s", jt_text_at(item, "message")));
        const char *place = place_of(page, item);
        block->value = jt_page_say(page, "%s%s%s", kind, *place ? ": " : "", place);
        block->tone = discrepancies ? JT_TONE_POOR : JT_TONE_PLAIN;
        jt_page_add_link(page, block, (struct jt_link){ "The job", jt_view_job_link(view, item) });
    }
    json_object_foreach (counts, kind, count)
        if (json_integer_value(count) > ITEMS_MAX)
            jt_page_add(page, JT_BLOCK_NOTE, NULL,
                        jt_page_say(page, "These are %d of %lld of the kind %s; the CSV lists them all.", ITEMS_MAX,
                                    json_integer_value(count), kind));
    json_decref(counts);
}

static int build_audit(struct jt_view *view, const json_t *audit, struct jt_error *err)
{
    static const char *const counts[][2] = { { "Runs checked", "runs" },
                                             { "Discrepancies", "discrepancies" },
                                             { "Notes", "notes" },
                                             { "Jobs not settled yet", "pending_jobs" } };
    (void)err;
    struct jt_page *page = &view->page;
    page->title = "Audit";
    page->subtitle = "Every charge, worked out again from the stored records and rates";
    jt_view_add_downloads(view);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        jt_page_add(page, JT_BLOCK_FIGURE, counts[i][0], NULL)->value =
            jt_page_say(page, "%s", NUMBER(audit, counts[i][1]));
    if (jt_number_at(audit, "discrepancies") == 0)
        jt_page_add(page, JT_BLOCK_FINDING, "No discrepancies",
                    "To check the stored records against the scheduler's too, run jobtally audit --against FILE.")
            ->tone = JT_TONE_GOOD;
    add_items(view, audit, true);
    add_items(view, audit, false);
    return 0;
}

int jt_web_audit(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_call_audit(call, err), build_audit, err);
}
