/* The documents of allocations, for a person. */
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/questions/allocations.h"
#include "reports/render/table.h"
#include "reports/render/values.h"

char *jt_grants_text(const json_t *document)
{
    static const struct jt_list_column headings[] = {
        { "GRANT", "id", JT_CELL_NUMBER },
        { "ACCOUNT", "account" },
        { "UNIT", "unit" },
        { "HOURS", "granted_hours", JT_CELL_NUMBER },
        { "FROM", "from" },
        { "BEFORE", "to" },
        { "BY", "author" },
        { "REVOKED BY", "revoked.author" },
        { "REASON", "reason" },
        { 0 },
    };
    return jt_table_or(headings, jt_json_at(document, "grants"), "There are no grants.");
}

static void join_names(json_t *row, const char *key)
{
    struct jt_buffer text = { 0 };
    json_t *name;
    size_t i;
    json_array_foreach (json_object_get(row, key), i, name)
        jt_buffer_printf(&text, "%s%s", i ? "," : "", json_string_value(name));
    json_object_set_new(row, key, text.size ? json_string(text.data) : json_null());
    jt_buffer_free(&text);
}

char *jt_accounts_text(const json_t *document)
{
    static const struct jt_list_column headings[] = {
        { "ACCOUNT", "account" },
        { "PARENT", "parent" },
        { "COORDINATORS", "coordinators" },
        { "MEMBERS", "members" },
        { 0 },
    };
    json_t *rows = json_deep_copy(jt_json_at(document, "accounts")), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        join_names(row, "coordinators");
        join_names(row, "members");
    }
    char *text = jt_table_or(headings, rows, "There are no such accounts.");
    json_decref(rows);
    return text;
}

char *jt_balances_text(const json_t *document)
{
    static const struct jt_list_column headings[] = {
        { "ACCOUNT", "account" },
        { "UNIT", "unit" },
        { "GRANTED", "granted_hours", JT_CELL_NUMBER },
        { "USED", "used_hours", JT_CELL_NUMBER },
        { "RUNNING", "running_hours", JT_CELL_NUMBER },
        { "BALANCE", "balance_hours", JT_CELL_NUMBER },
        { "PER DAY", "burn_hours_per_day", JT_CELL_NUMBER },
        { "RUNS OUT", "runs_out" },
        { "EXPIRES", "to" },
        { 0 },
    };
    return jt_table_or(headings, jt_json_at(document, "balances"), "There are no grants.");
}

static void add_section(struct jt_buffer *out, const char *title, const struct jt_list_column *headings,
                        const json_t *rows)
{
    if (!json_array_size(rows))
        return;
    jt_buffer_printf(out, "\n%s\n", title);
    jt_table_add(out, headings, rows);
}

char *jt_allocation_statement_text(const json_t *document)
{
    static const struct jt_list_column use[] = {
        { "ACCOUNT", "account" },
        { "USER", "user" },
        { "CHARGED H", "charged_hours", JT_CELL_NUMBER },
        { "REFUNDED H", "refunded_hours", JT_CELL_NUMBER },
        { "NET H", "net_hours", JT_CELL_NUMBER },
        { "GPU H", "gpu_hours", JT_CELL_NUMBER },
        { 0 },
    };
    static const struct jt_list_column grants[] = {
        { "GRANT", "id", JT_CELL_NUMBER },
        { "ACCOUNT", "account" },
        { "UNIT", "unit" },
        { "FROM", "from" },
        { "BEFORE", "to" },
        { "OPENING", "opening_hours", JT_CELL_NUMBER },
        { "USED", "used_hours", JT_CELL_NUMBER },
        { "CLOSING", "closing_hours", JT_CELL_NUMBER },
        { 0 },
    };
    static const struct jt_list_column refunds[] = {
        { "POSTED", "posted", JT_CELL_TIME },
        { "CLUSTER", "cluster" },
        { "RAW ID", "raw_id" },
        { "USER", "user" },
        { "HOURS", "refunded_hours", JT_CELL_NUMBER },
        { "BY", "author" },
        { "REASON", "reason" },
        { 0 },
    };
    static const struct jt_list_column title[] = {
        { "Statement for ", "account" },
        { ", from ", "from" },
        { ", before ", "to" },
        { ", as of ", "as_of" },
    };
    struct jt_buffer out = { 0 };
    for (size_t i = 0; i < JT_COUNT(title); i++) {
        char *cell = jt_cell(document, title[i].path, JT_CELL_TEXT);
        if (jt_text_at(document, title[i].path))
            jt_buffer_printf(&out, "%s%s", title[i].title, cell);
        free(cell);
    }
    jt_buffer_puts(&out, "\n");
    json_t *rows = json_copy(json_object_get(document, "rows")),
           *total = json_pack("{ss ss}", "account", "TOTAL", "user", "");
    json_object_update(total, json_object_get(document, "total"));
    json_array_append_new(rows, total);
    add_section(&out, "Use", use, rows);
    add_section(&out, "Grants", grants, jt_json_at(document, "grants"));
    add_section(&out, "Refunds", refunds, jt_json_at(document, "refunds"));
    json_decref(rows);
    return jt_buffer_take(&out);
}

char *jt_allocation_check_text(const json_t *document)
{
    char *reason = jt_cell(document, "reason", JT_CELL_TEXT);
    char *text = json_is_true(jt_json_at(document, "allowed")) ? jt_strdup("yes\n") : jt_format("no: %s\n", reason);
    free(reason);
    return text;
}
