/* The audit of the stored charges. Its command is cli/audit.c, since that can also read a scheduler's dump. */
#include <glib.h>

#include "accounting/read/audit/audit.h"

#include "lib/base/memory.h"
#include "reports/documents/job_page/parts.h"
#include "reports/questions/table.h"

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    return jt_audit_all(q->db, err);
}

static const struct jt_list_column columns[] = {
    { NULL, "kind", JT_CELL_TEXT, 0, "Which check found it." },
    { NULL, "discrepancy", JT_CELL_FLAG, 0, "Whether something is wrong; otherwise it is a note." },
    { NULL, "cluster", JT_CELL_TEXT, JT_NULLABLE, "The cluster that it is about." },
    { NULL, "job_id", JT_CELL_TEXT, JT_NULLABLE, "The job that it is about." },
    { NULL, "start", JT_CELL_TIME, JT_NULLABLE, "When that job's run started." },
    { NULL, "host", JT_CELL_TEXT, JT_NULLABLE, "The node that it is about." },
    { NULL, "at_stake_hours", JT_CELL_NUMBER, JT_NULLABLE, "The charged hours that may be wrong." },
    { NULL, "message", JT_CELL_PROSE, 0, "What was found, in words." },
    { 0 },
};

/* Only the first items of each kind are shown, so that a flood of one kind does not hide the others. */
enum { IN_TEXT_MAX = 10, ON_PAGE_MAX = 20 };

/* Maps each kind to an array of its items: the discrepancies, or else the notes. */
static json_t *items_by_kind(const json_t *audit, bool discrepancies)
{
    json_t *by_kind = json_object(), *item;
    size_t i;
    json_array_foreach (jt_json_at(audit, "items"), i, item) {
        const char *kind = jt_text_at(item, "kind");
        if (json_is_true(jt_json_at(item, "discrepancy")) != discrepancies)
            continue;
        if (!json_object_get(by_kind, kind))
            json_object_set_new(by_kind, kind, json_array());
        json_array_append(json_object_get(by_kind, kind), item);
    }
    return by_kind;
}

/* What an item is about, or "". The caller frees it. */
static char *place_of(const json_t *item)
{
    static const struct jt_list_column places[] = {
        { "", "cluster", JT_CELL_TEXT },
        { "host ", "host", JT_CELL_TEXT },
        { "job ", "job_id", JT_CELL_TEXT },
        { "started ", "start", JT_CELL_TIME },
    };
    struct jt_buffer place = { 0 };
    for (size_t i = 0; i < JT_COUNT(places); i++) {
        g_autofree char *cell = jt_cell(item, places[i].path, places[i].kind);
        if (jt_text_at(item, places[i].path))
            jt_buffer_printf(&place, "%s%s%s", place.size ? ", " : "", places[i].title, cell);
    }
    if (jt_number_at(item, "at_stake_hours") > 0)
        jt_buffer_printf(&place, "%s(%s charged h at stake)", place.size ? " " : "",
                         NUMBER(item, "at_stake_hours"));
    return jt_buffer_take(&place);
}

static void write_items(struct jt_buffer *out, const json_t *audit, bool discrepancies)
{
    json_auto_t *by_kind = items_by_kind(audit, discrepancies);
    const char *kind;
    json_t *items;
    json_object_foreach (by_kind, kind, items) {
        size_t count = json_array_size(items);
        jt_buffer_printf(out, "%s: %s (%zu)\n", discrepancies ? "Discrepancy" : "Note", kind, count);
        for (size_t i = 0; i < MIN(count, IN_TEXT_MAX); i++) {
            g_autofree char *place = place_of(json_array_get(items, i));
            g_autofree char *message = jt_cell(json_array_get(items, i), "message", JT_CELL_TEXT);
            jt_buffer_printf(out, "  %s%s%s\n", place, *place ? "\n    " : "", message);
        }
        if (count > IN_TEXT_MAX)
            jt_buffer_printf(out, "  and %zu more; --format json lists all\n", count - IN_TEXT_MAX);
        jt_buffer_puts(out, "\n");
    }
}

static char *write_text(const json_t *audit)
{
    struct jt_buffer out = { 0 };
    write_items(&out, audit, true);
    write_items(&out, audit, false);
    jt_buffer_printf(&out, "Runs checked: %s.", NUMBER(audit, "runs"));
    if (json_is_integer(jt_json_at(audit, "dump_runs")))
        jt_buffer_printf(&out, " Finished runs in the dump: %s.", NUMBER(audit, "dump_runs"));
    if (jt_number_at(audit, "pending_jobs") > 0)
        jt_buffer_printf(&out, " Jobs left out until ingest has derived them: %s.", NUMBER(audit, "pending_jobs"));
    jt_buffer_printf(&out, "\nDiscrepancies: %s. Notes: %s.\n", NUMBER(audit, "discrepancies"),
                     NUMBER(audit, "notes"));
    return jt_buffer_take(&out);
}

static void add_item(struct jt_page *page, const json_t *item, bool is_discrepancy)
{
    g_autofree char *place = place_of(item);
    struct jt_block *block = jt_page_printf(page, JT_BLOCK_FINDING, is_discrepancy ? "Problem" : "Note", "%s",
                                            jt_text_at(item, "message"));
    block->value = jt_page_say(page, "%s%s%s", jt_text_at(item, "kind"), *place ? ": " : "", place);
    block->tone = is_discrepancy ? JT_TONE_POOR : JT_TONE_PLAIN;
    if (page->link_for)
        jt_page_add_link(page, block, "The job", page->link_for(page, item, "job_id"));
}

static void add_items(struct jt_page *page, const json_t *audit, bool discrepancies)
{
    json_auto_t *by_kind = items_by_kind(audit, discrepancies);
    const char *kind;
    json_t *items;
    if (json_object_size(by_kind))
        jt_page_add(page, JT_BLOCK_HEADING, NULL, discrepancies ? "Discrepancies" : "Notes");
    json_object_foreach (by_kind, kind, items) {
        size_t count = json_array_size(items);
        for (size_t i = 0; i < MIN(count, ON_PAGE_MAX); i++)
            add_item(page, json_array_get(items, i), discrepancies);
        if (count > ON_PAGE_MAX)
            jt_page_printf(page, JT_BLOCK_NOTE, NULL, "These are %d of %zu of the kind %s; the CSV lists them all.",
                           ON_PAGE_MAX, count, kind);
    }
}

static void fill_page(struct jt_page *page, const json_t *audit)
{
    static const char *const counts[][2] = { { "Runs checked", "runs" },
                                             { "Discrepancies", "discrepancies" },
                                             { "Notes", "notes" },
                                             { "Jobs not derived yet", "pending_jobs" } };
    page->subtitle = "Every charge, worked out again from the stored records and rates";
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        jt_page_add(page, JT_BLOCK_FIGURE, counts[i][0], NULL)->value =
            jt_page_say(page, "%s", NUMBER(audit, counts[i][1]));
    if (jt_number_at(audit, "discrepancies") == 0)
        jt_page_add(page, JT_BLOCK_FINDING, "No discrepancies",
                    "To check the stored records against the scheduler's too, run jobtally audit --against FILE.")
            ->tone = JT_TONE_GOOD;
    add_items(page, audit, true);
    add_items(page, audit, false);
}

const struct jt_question jt_audit_question = {
    .syntax = { .summary = "Recompute every charge, and list what is wrong or missing." },
    .paths = { "/audit" },
    .access = JT_FOR_ADMINS,
    .schema = "Audit",
    .web = { "/audit", "Audit" },
    .answer = answer,
    .is_bare = true,
    .is_long = true,
    .lists = { { "items", columns, "AuditItem" } },
    .title = "Audit",
    .page = fill_page,
    .text = write_text,
};
