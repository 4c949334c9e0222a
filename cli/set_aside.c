/* jobtally set-aside list and replay. */
#include <errno.h>
#include <glib.h>

#include "cli/ask.h"
#include "ingest/derive/queue.h"
#include "ingest/import/replay.h"
#include "ingest/readers/reader.h"
#include "ingest/store/set_aside.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/connection.h"
#include "lib/db/open.h"
#include "model/export/dump.h"

enum { DEFAULT_LIMIT = 1000 };

static const struct jt_option list_options[] = {
    { "limit", "N", "list at most so many, the oldest first (default: 1000)" },
    { "content", "ID", "show what this one holds: escaped in text, and as base64 in JSON and CSV" },
    { 0 },
};

static const struct jt_option replay_options[] = {
    { "trust", "USER", "take this user's spool files as a collector's" },
    { "force", NULL, "store a record although it conflicts with a stored one" },
    { "discard", NULL, "remove for good what still cannot be used" },
    { 0 },
};

static const struct jt_list_column columns[] = {
    { "Id", "id", JT_CELL_TEXT, 0, "The start of its digest." },
    { NULL, "digest", JT_CELL_TEXT, 0, "A hash of its owner and content." },
    { "Stored", "stored", JT_CELL_TIME, 0, "When it was set aside." },
    { "Place", "place", JT_CELL_PROSE, 0, "Where it came from.", 3 },
    { "Owner", "owner", JT_CELL_TEXT, JT_NULLABLE, "Whose file it was in.", 1 },
    { "Reason", "reason", JT_CELL_PROSE, 0, "Why it cannot be used.", 4 },
    { "Size", "bytes", JT_CELL_SIZE, 0, "The size of its content.", 2 },
    { "Kind", "kind", JT_CELL_TEXT, 0, "What sort of input it is." },
    { 0 },
};

static const struct jt_list_column replay_columns[] = {
    { "Id", "id" },
    { "Outcome", "outcome" },
    { "Place", "place", JT_CELL_PROSE },
    { "Reason", "reason", JT_CELL_PROSE },
    { 0 },
};

#define NOTHING "Nothing is set aside."

static void fill_page(struct jt_page *page, const json_t *document)
{
    jt_page_add_list(page, &(struct jt_list){ "records", columns, .if_empty = NOTHING }, document);
    if (jt_row_number(document, "total") > (int64_t)json_array_size(json_object_get(document, "records")))
        jt_page_add(page, JT_BLOCK_PARAGRAPH, NULL,
                    jt_page_say(page, "These are the oldest of %s. For more, give --limit.",
                                jt_figure(document, "total", JT_CELL_NUMBER).text));
}

/* Anybody may have written it, so a terminal gets only printable ASCII and line ends. */
static char *content_text(const json_t *list)
{
    gsize size;
    g_autofree guchar *bytes =
        g_base64_decode(jt_row_text(json_array_get(json_object_get(list, "records"), 0), "content_base64"), &size);
    struct jt_buffer text = { 0 };
    for (gsize i = 0; i < size; i++)
        if (bytes[i] == '\n' || (g_ascii_isprint(bytes[i]) && bytes[i] != '\\'))
            jt_buffer_add(&text, &bytes[i], 1);
        else
            jt_buffer_printf(&text, "\\x%02x", bytes[i]);
    if (!size || bytes[size - 1] != '\n')
        jt_buffer_puts(&text, "\n");
    return text.data;
}

/* These say only how the documents are shown. They are not in the table of questions, because ingest's code reads
 * the rows, and the server has none of that. */
static const struct jt_question listing = {
    .lists = { { "records", columns } },
    .title = "Set aside",
    .page = fill_page,
};
static const struct jt_question content = {
    .lists = { { "records", columns, .csv_has_every_key = true } },
    .title = "Set aside",
    .text = content_text,
};
static const struct jt_question replaying = {
    .lists = { { "records", replay_columns, .if_empty = NOTHING, .csv_has_every_key = true } },
    .title = "Replayed",
};

static json_t *one_with_content(struct jt_db *db, const char *id, struct jt_error *err)
{
    jt_auto(jt_buffer) bytes = { 0 };
    json_auto_t *row = jt_set_aside_find(db, id, err);
    if (!row || jt_set_aside_content(db, row, &bytes, err) < 0)
        return NULL;
    json_object_set_new(row, "content_base64", jt_base64_json(bytes.data, bytes.size));
    return json_pack("{si s[O]}", "total", 1, "records", row);
}

static int list(const struct jt_invocation *call, struct jt_error *err)
{
    const char *id = jt_flag(call, "content");
    int64_t limit = jt_flag(call, "limit") ? jt_parse_count(jt_flag(call, "limit")) : DEFAULT_LIMIT;
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", jt_question_formats(&listing), err) < 0)
        return jt_wrong_usage(err);
    if (limit < 1) {
        jt_fail(err, EINVAL, "--limit must be a whole number above 0");
        return jt_wrong_usage(err);
    }
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    if (!db)
        return -1;
    json_auto_t *document = id ? one_with_content(db, id, err) : jt_set_aside_list(db, limit, err);
    return jt_output_write_answer(&output, id ? &content : &listing, document, err);
}

/* All are looked up first, so that a mistyped id changes nothing. */
static json_t *choose(struct jt_db *db, const struct jt_strings *ids, struct jt_error *err)
{
    if (!ids->count)
        return jt_set_aside_list(db, JT_UNKNOWN, err);
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < ids->count; i++)
        if (json_array_append_new(rows, jt_set_aside_find(db, ids->items[i], err)) < 0)
            return NULL;
    return json_pack("{sI sO}", "total", (json_int_t)ids->count, "records", rows);
}

/* Returns how many stay, wholly or in part. */
static int replay_rows(struct jt_db *db, json_t *rows, const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_replay_terms terms = { jt_flag(call, "trust"),
                                     call->arguments.count,
                                     jt_flag(call, "discard"),
                                     call->settings.text[JT_SET_ENCODING],
                                     call->settings.text[JT_SET_DELIMITER],
                                     call->settings.text[JT_SET_TIME_FORMAT],
                                     jt_flag(call, "force") };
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
    if (!call->arguments.count && jt_derive_retry_set_aside(db, err) < 0)
        return -1;
    return jt_derive_news(db, &call->settings, NULL, err) < 0 ? -1 : left;
}

static int replay(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", jt_question_formats(&listing), err) < 0)
        return jt_wrong_usage(err);
    if (jt_read_options_check(call->settings.text[JT_SET_DELIMITER], call->settings.text[JT_SET_TIME_FORMAT], err) <
        0)
        return jt_wrong_usage(err);
    if ((jt_flag(call, "discard") || jt_flag(call, "force")) && !call->arguments.count) {
        jt_fail(err, EINVAL, "--%s needs the ids of the records", jt_flag(call, "force") ? "force" : "discard");
        jt_hint(err, "They are shown by: jobtally set-aside list");
        return jt_wrong_usage(err);
    }
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_auto_t *document = db ? choose(db, &call->arguments, err) : NULL;
    int left = document ? replay_rows(db, json_object_get(document, "records"), call, err) : -1;
    /* An empty list has no keys to make a CSV's heading of. */
    const struct jt_question *shown = json_array_size(json_object_get(document, "records")) ? &replaying : &listing;
    if (left < 0 || jt_output_write_answer(&output, shown, document, err) < 0)
        return -1;
    return left ? JT_EXIT_FAILED : JT_EXIT_DONE;
}

const struct jt_command jt_set_aside_list_command = {
    .name = "jobtally set-aside list",
    .summary = "List the input that could not be used, with the reasons.",
    .examples = "  jobtally set-aside list\n  jobtally set-aside list --content 3f2a9c01\n",
    .options = { list_options, jt_list_output_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = list,
};

const struct jt_command jt_set_aside_replay_command = {
    .name = "jobtally set-aside replay",
    .arguments = "[ID...]",
    .summary = "Try again what was set aside, as after an upgrade.\n"
               "What is stored leaves the list; the rest stays, with its new reason.",
    .examples = "  jobtally set-aside replay\n  jobtally set-aside replay --discard 3f2a9c01\n",
    .options = { replay_options, jt_list_output_options },
    .settings = JT_DATABASE_SETTINGS | JT_TEXT_FORM_SETTINGS,
    .run = replay,
};
