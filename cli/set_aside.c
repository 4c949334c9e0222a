/* jobtally set-aside list and replay. */
#include <errno.h>
#include <glib.h>

#include "cli/command.h"
#include "cli/output.h"
#include "ingest/derive/deriver.h"
#include "ingest/import/replay.h"
#include "ingest/store/set_aside.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/open.h"
#include "lib/db/rows.h"
#include "reports/render/csv.h"
#include "reports/render/table.h"

enum { USUAL_LIMIT = 1000 };

static const struct jt_option list_options[] = {
    { "limit", "N", "list at most so many, the oldest first (default: 1000)" },
    { "content", "ID", "show what this one holds: escaped in text, and as base64 in JSON and CSV" },
    { 0 },
};

static const struct jt_option replay_options[] = {
    { "trust", "USER", "take this user's spool files as a collector's" },
    { "discard", NULL, "remove for good what still cannot be used" },
    { 0 },
};

static char *list_text(const json_t *list)
{
    static const struct jt_list_column headings[] = {
        { "ID", "id" },
        { "STORED", "stored", JT_CELL_TIME },
        { "KIND", "kind" },
        { "OWNER", "owner" },
        { "SIZE", "bytes", JT_CELL_SIZE },
        { "PLACE", "place" },
        { "REASON", "reason" },
        { 0 },
    };
    const json_t *rows = json_object_get(list, "records");
    struct jt_buffer text = { 0 };
    if (json_array_size(rows))
        jt_table_add(&text, headings, rows);
    else
        jt_buffer_puts(&text, "Nothing is set aside.\n");
    if (jt_row_number(list, "total") > (int64_t)json_array_size(rows))
        jt_buffer_printf(&text, "These are the oldest of %s. For more, give --limit.\n",
                         jt_figure(list, "total", JT_CELL_NUMBER).text);
    return text.data;
}

static char *rows_csv(const json_t *document)
{
    const json_t *rows = json_object_get(document, "records");
    return json_array_size(rows) ? jt_csv_of_all(rows)
                                 : jt_csv_of("id digest stored place owner reason bytes kind", rows);
}

/* Anybody may have written it, so a terminal gets only printable ASCII and line ends. */
static char *content_text(const json_t *list)
{
    gsize size;
    guchar *bytes =
        g_base64_decode(jt_row_text(json_array_get(json_object_get(list, "records"), 0), "content_base64"), &size);
    struct jt_buffer text = { 0 };
    for (gsize i = 0; i < size; i++)
        if (bytes[i] == '\n' || (g_ascii_isprint(bytes[i]) && bytes[i] != '\\'))
            jt_buffer_add(&text, &bytes[i], 1);
        else
            jt_buffer_printf(&text, "\\x%02x", bytes[i]);
    if (!size || bytes[size - 1] != '\n')
        jt_buffer_puts(&text, "\n");
    g_free(bytes);
    return text.data;
}

static json_t *one_with_content(struct jt_db *db, const char *id, struct jt_error *err)
{
    struct jt_buffer content = { 0 };
    json_t *row = jt_set_aside_find(db, id, err), *list = NULL;
    if (row && jt_set_aside_content(db, row, &content, err) == 0) {
        char *text = g_base64_encode((const guchar *)content.data, content.size);
        json_object_set_new(row, "content_base64", json_string_nocheck(text));
        g_free(text);
        list = json_pack("{si s[O]}", "total", 1, "records", row);
    }
    json_decref(row);
    jt_buffer_free(&content);
    return list;
}

static int list(const struct jt_invocation *call, struct jt_error *err)
{
    const char *id = jt_flag(call, "content");
    int64_t limit = jt_flag(call, "limit") ? jt_parse_count(jt_flag(call, "limit")) : USUAL_LIMIT;
    struct jt_output output;
    if (jt_output_choose_for_list(&output, call, err) < 0)
        return jt_wrong_usage(err);
    if (limit < 1) {
        jt_fail(err, EINVAL, "--limit must be a whole number above 0");
        return jt_wrong_usage(err);
    }
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_t *document = !db ? NULL : id ? one_with_content(db, id, err) : jt_set_aside_list(db, limit, err);
    jt_db_close(db);
    return jt_output_write(&output, document, output.csv ? rows_csv : id ? content_text : list_text, err);
}

static char *replay_text(const json_t *replay)
{
    static const struct jt_list_column headings[] = {
        { "ID", "id" }, { "OUTCOME", "outcome" }, { "PLACE", "place" }, { "REASON", "reason" }, { 0 },
    };
    return jt_table_or(headings, json_object_get(replay, "records"), "Nothing is set aside.");
}

/* All are looked up first, so that a mistyped id changes nothing. */
static json_t *choose(struct jt_db *db, const struct jt_strings *ids, struct jt_error *err)
{
    if (!ids->count)
        return jt_set_aside_list(db, JT_UNKNOWN, err);
    json_t *rows = json_array();
    for (size_t i = 0; rows && i < ids->count; i++)
        if (json_array_append_new(rows, jt_set_aside_find(db, ids->items[i], err)) < 0)
            g_clear_pointer(&rows, json_decref);
    return rows ? json_pack("{sI so}", "total", (json_int_t)ids->count, "records", rows) : NULL;
}

/* Returns how many stay, wholly or in part. */
static int replay_rows(struct jt_db *db, json_t *rows, const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_replay_terms terms = { jt_flag(call, "trust"), call->arguments.count, jt_flag(call, "discard"),
                                     call->settings.text[JT_SET_ENCODING] };
    int left = 0;
    for (size_t i = 0; i < json_array_size(rows);) {
        json_t *row = json_array_get(rows, i);
        if (jt_replay(db, row, &terms, err) == 0) {
            const char *outcome = jt_row_text(row, "outcome");
            left += !jt_text_equal(outcome, "stored") && !jt_text_equal(outcome, "discarded");
            i++;
        } else if (err->errnum == ENOENT) { /* it was named twice, or another replay was quicker */
            json_array_remove(rows, i);
        } else {
            return -1;
        }
    }
    return jt_derive_all(db, &call->settings, NULL, err) < 0 ? -1 : left;
}

static int replay(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose_for_list(&output, call, err) < 0)
        return jt_wrong_usage(err);
    if (jt_flag(call, "discard") && !call->arguments.count) {
        jt_fail(err, EINVAL, "--discard needs the ids of the records");
        jt_hint(err, "They are shown by: jobtally set-aside list");
        return jt_wrong_usage(err);
    }
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_t *document = db ? choose(db, &call->arguments, err) : NULL;
    int left = document ? replay_rows(db, json_object_get(document, "records"), call, err) : -1;
    jt_db_close(db);
    if (left < 0)
        g_clear_pointer(&document, json_decref);
    if (jt_output_write(&output, document, output.csv ? rows_csv : replay_text, err) < 0)
        return -1;
    return left ? JT_EXIT_FAILED : JT_EXIT_DONE;
}

const struct jt_command jt_set_aside_list_command = {
    .name = "set-aside list",
    .syntax = {
        .command = "jobtally set-aside list",
        .summary = "List the input that could not be used, with the reasons.",
        .examples = "  jobtally set-aside list\n  jobtally set-aside list --content 3f2a9c01\n",
        .options = { list_options, jt_list_output_options },
        .settings = JT_DATABASE_SETTINGS,
    },
    .run = list,
};

const struct jt_command jt_set_aside_replay_command = {
    .name = "set-aside replay",
    .syntax = {
        .command = "jobtally set-aside replay",
        .arguments = "[ID...]",
        .summary = "Try again what was set aside, as after an upgrade.\n"
                   "What is stored leaves the list; the rest stays, with its new reason.",
        .examples = "  jobtally set-aside replay\n  jobtally set-aside replay --discard 3f2a9c01\n",
        .options = { replay_options, jt_list_output_options },
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_ENCODING),
        .most_arguments = SIZE_MAX,
    },
    .run = replay,
};
