#include "reports/questions/audit_text.h"

#include <stdlib.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/render/cells.h"
#include "reports/render/values.h"

enum { SHOWN_PER_KIND = 10 };

static void add_item(struct jt_buffer *out, const json_t *item)
{
    static const struct jt_list_column places[] = {
        { "", "cluster", JT_CELL_TEXT },
        { "host ", "host", JT_CELL_TEXT },
        { "job ", "job_id", JT_CELL_TEXT },
        { "started ", "start", JT_CELL_TIME },
    };
    const char *separator = "";
    jt_buffer_puts(out, "  ");
    for (size_t i = 0; i < JT_COUNT(places); i++) {
        if (!jt_text_at(item, places[i].path))
            continue;
        char *cell = jt_cell(item, places[i].path, places[i].kind);
        jt_buffer_printf(out, "%s%s%s", separator, places[i].title, cell);
        separator = ", ";
        free(cell);
    }
    if (jt_number_at(item, "at_stake_hours") > 0)
        jt_buffer_printf(out, " (%s charged h at stake)", jt_figure(item, "at_stake_hours", JT_CELL_NUMBER).text);
    char *message = jt_cell(item, "message", JT_CELL_TEXT);
    jt_buffer_printf(out, "%s%s\n", *separator ? "\n    " : "", message);
    free(message);
}

static void add_kind(struct jt_buffer *out, const char *kind, const json_t *items, bool discrepancy)
{
    size_t count = json_array_size(items);
    jt_buffer_printf(out, "%s: %s (%zu)\n", discrepancy ? "Discrepancy" : "Note", kind, count);
    for (size_t i = 0; i < count && i < SHOWN_PER_KIND; i++)
        add_item(out, json_array_get(items, i));
    if (count > SHOWN_PER_KIND)
        jt_buffer_printf(out, "  and %zu more; --format json lists all\n", count - SHOWN_PER_KIND);
    jt_buffer_puts(out, "\n");
}

static void add_kinds(struct jt_buffer *out, const json_t *audit, bool discrepancies)
{
    json_t *by_kind = json_object(), *item, *items;
    const char *kind;
    size_t i;
    json_array_foreach (jt_json_at(audit, "items"), i, item) {
        if (json_is_true(jt_json_at(item, "discrepancy")) != discrepancies)
            continue;
        kind = jt_text_at(item, "kind");
        if (!json_object_get(by_kind, kind))
            json_object_set_new(by_kind, kind, json_array());
        json_array_append(json_object_get(by_kind, kind), item);
    }
    json_object_foreach (by_kind, kind, items)
        add_kind(out, kind, items, discrepancies);
    json_decref(by_kind);
}

char *jt_audit_text(const json_t *audit)
{
#define COUNT(key) jt_figure(audit, key, JT_CELL_NUMBER).text
    struct jt_buffer out = { 0 };
    add_kinds(&out, audit, true);
    add_kinds(&out, audit, false);
    jt_buffer_printf(&out, "Runs checked: %s.", COUNT("runs"));
    if (json_is_integer(jt_json_at(audit, "dump_runs")))
        jt_buffer_printf(&out, " Finished runs in the dump: %s.", COUNT("dump_runs"));
    if (jt_number_at(audit, "pending_jobs") > 0)
        jt_buffer_printf(&out, " Jobs left out until ingest has settled them: %s.", COUNT("pending_jobs"));
    jt_buffer_printf(&out, "\nDiscrepancies: %s. Notes: %s.\n", COUNT("discrepancies"), COUNT("notes"));
    return jt_buffer_take(&out);
}
