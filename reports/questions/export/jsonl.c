/* Facts and history as JSON Lines. Runs are not among them: they follow from these. */
#include <errno.h>
#include <fcntl.h>

#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "model/export/dump.h"
#include "record/spool.h"
#include "reports/questions/export/export.h"

extern const char jt_sql_export_statements[], jt_sql_export_chosen_statements[], jt_sql_export_records[],
    jt_sql_export_chosen_records[], jt_sql_export_set_aside[];

/* Takes over json. ASCII only, so that no name acts on a terminal or looks like the end of a line. */
static int send_json(struct jt_exporting *exporting, json_t *json, struct jt_error *err)
{
    g_autofree char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(json);
    if (!text)
        return jt_fail(err, EIO, "a value cannot be written as JSON");
    struct jt_buffer line = { 0 };
    jt_buffer_puts(&line, text);
    return jt_exporting_send(exporting, &line, err);
}

static int send_line(struct jt_exporting *exporting, const char *type, json_t *data, struct jt_error *err)
{
    return send_json(exporting, json_pack("{ss so}", "type", type, "data", data), err);
}

static int send_head(struct jt_exporting *exporting, struct jt_error *err)
{
    return send_json(exporting,
                     json_pack("{si ss sb ss*}", JT_DUMP_MARK, JT_DUMP_VERSION, "release", JT_VERSION, "whole",
                               exporting->whole, "timezone", exporting->whole ? exporting->timezone : NULL),
                     err);
}

static int send_end(struct jt_exporting *exporting, struct jt_error *err)
{
    return send_line(exporting, "end", json_pack("{sI}", "lines", (json_int_t)exporting->lines + 1), err);
}

static int send_record(struct jt_exporting *exporting, const struct jt_record *record, const char *owner,
                       struct jt_error *err)
{
    json_t *json = jt_record_to_json(record);
    if (record->subject.self)
        json_object_set_new(json, "owner", json_string(owner));
    return send_line(exporting, "record", json, err);
}

/* For a row that is a line as it stands. */
static int send_row(struct jt_exporting *exporting, json_t *row, struct jt_error *err)
{
    return send_json(exporting, json_incref(row), err);
}

static int send_stored_record(struct jt_exporting *exporting, json_t *row, struct jt_error *err)
{
    jt_auto(jt_buffer) bytes = { 0 };
    struct jt_record record;
    jt_base64_decode(jt_row_text(row, "record"), &bytes);
    if (jt_record_read(bytes.data, bytes.size, &record, err) == 0)
        return send_record(exporting, &record, jt_row_text(row, "owner"), err);
    /* A record that this release cannot read is exported as bytes, for an import to store or set aside. */
    json_t *data = json_pack("{so sO}", "bytes", jt_base64_json(bytes.data, bytes.size), "owner",
                             json_object_get(row, "owner"));
    return send_line(exporting, "record", data, err);
}

typedef int row_sender(struct jt_exporting *exporting, json_t *row, struct jt_error *err);

/* Takes over the result. */
static int send_all(struct jt_exporting *exporting, row_sender *send, struct jt_result *taken, struct jt_error *err)
{
    g_autoptr(jt_result) result = taken;
    json_t *row;
    while (jt_result_next_json(result, &row))
        if (send(exporting, row, err) < 0)
            return -1;
    return jt_result_end(result, err);
}

static int send_everything(struct jt_exporting *exporting, struct jt_error *err)
{
    struct jt_db *db = exporting->db;
    for (const struct jt_history *history = jt_histories; history->type; history++) {
        g_autofree char *sql =
            jt_format("SELECT json_build_object('type', $1::text, 'data', t) FROM %s t ORDER BY %s", history->table,
                      history->key);
        if (send_all(exporting, send_row, jt_db_cursor(db, sql, JT_PARAMS(history->type)), err) < 0)
            return -1;
    }
    if (send_all(exporting, send_row, jt_db_cursor(db, jt_sql_export_statements, JT_NO_PARAMS), err) < 0 ||
        send_all(exporting, send_stored_record, jt_db_cursor(db, jt_sql_export_records, JT_NO_PARAMS), err) < 0)
        return -1;
    return send_all(exporting, send_row, jt_db_cursor(db, jt_sql_export_set_aside, JT_NO_PARAMS), err);
}

static int send_chosen(struct jt_exporting *exporting, struct jt_error *err)
{
    if (send_all(exporting, send_row, jt_exporting_cursor(exporting, jt_sql_export_chosen_statements), err) < 0)
        return -1;
    return send_all(exporting, send_stored_record, jt_exporting_cursor(exporting, jt_sql_export_chosen_records),
                    err);
}

int jt_write_jsonl(struct jt_exporting *exporting, struct jt_error *err)
{
    /* A role that may not read facts hears so before the first line. */
    if (jt_db_script(exporting->db, "SELECT FROM statement, observation, node_record LIMIT 0", err) < 0 ||
        send_head(exporting, err) < 0 || (exporting->whole ? send_everything : send_chosen)(exporting, err) < 0)
        return -1;
    return send_end(exporting, err);
}

/* Bytes that are not a record go out in pieces, with the reason that err holds. */
static int send_unreadable(struct jt_exporting *exporting, const struct jt_record *record, const char *path,
                           const char *owner, struct jt_error *err)
{
    g_autofree char *name = jt_text_utf8(path);
    for (size_t done = 0; done < record->size; done += JT_RECORD_MAX) {
        json_t *bytes = jt_base64_json(record->bytes + done, MIN(record->size - done, JT_RECORD_MAX));
        json_t *data =
            json_pack("{so ss ss ss}", "bytes", bytes, "owner", owner, "file", name, "problem", err->text);
        if (send_line(exporting, "record", data, err) < 0)
            return -1;
    }
    return 0;
}

static int send_file(struct jt_exporting *exporting, const char *path, struct jt_error *err)
{
    jt_auto(jt_buffer) bytes = { 0 };
    struct jt_record record;
    uid_t uid;
    if (jt_spool_read(AT_FDCWD, path, &bytes, &uid, err) < 0)
        return -1;
    g_autofree char *owner = jt_user_name(uid);
    for (struct jt_record_stream stream = { bytes.data, bytes.size }; stream.at < stream.size;) {
        bool is_readable = jt_record_next(&stream, &record, err) == 0;
        int result = is_readable ? send_record(exporting, &record, owner, err)
                                 : send_unreadable(exporting, &record, path, owner, err);
        if (result < 0)
            return -1;
    }
    return 0;
}

int jt_export_spool_files(const struct jt_strings *paths, const struct jt_sink *sink, struct jt_error *err)
{
    struct jt_exporting exporting = { .sink = sink };
    if (send_head(&exporting, err) < 0)
        return -1;
    for (size_t i = 0; i < paths->count; i++)
        if (send_file(&exporting, paths->items[i], err) < 0)
            return -1;
    return send_end(&exporting, err);
}
