#include "ingest/store/batch.h"

#include <errno.h>
#include <glib.h>

#include "ingest/store/renaming.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/rows.h"
#include "model/export/dump.h"
#include "model/segment/segment.h"
#include "record/chunk.h"
#include "record/event.h"

extern const char jt_sql_add_statements[], jt_sql_add_set_aside[];

enum { FULL_BYTES = 2 << 20, LOGGED_MAX = 5 };

static void append(json_t **list, json_t *item)
{
    if (!*list)
        *list = json_array();
    json_array_append_new(*list, item);
}

static json_t *any_text(const char *text)
{
    char *valid = jt_text_utf8(text);
    json_t *json = json_string(valid);
    free(valid);
    return json;
}

void jt_batch_set_aside(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from,
                        const char *reason)
{
    append(&batch->set_aside, json_pack("{so ss? so so}", "place", any_text(from->place), "owner", from->owner,
                                        "reason", any_text(reason), "content", jt_base64_json(bytes, size)));
    batch->bytes += size;
}

/* Returns its jt_news. */
static int check_record(const struct jt_record *record, const struct jt_channel *from, struct jt_error *err)
{
    if (record->subject.self && !from->owner)
        return jt_fail(err, EPERM, "a run of \"jobtally run\" must come in a file, whose owner says whose it is");
    if (!record->subject.self && !from->cluster)
        return jt_fail(err, EPERM, "a scheduler's job cannot come in a file of the user %s", from->owner);
    if (record->type == JT_RECORD_CHUNK)
        return jt_chunk_read(record, NULL, err);
    if (record->type == JT_RECORD_SEGMENT)
        return from->segments ? jt_segment_read(record, NULL, err)
                              : jt_fail(err, EPERM, "a segment can only come in an export");
    struct jt_event event;
    if (jt_event_read(record, &event, err) < 0)
        return -1;
    bool ended = event.ended;
    jt_fields_free(jt_event_fields, &event);
    return ended ? JT_NEWS_END : JT_NEWS_EVENT;
}

void jt_batch_add_records(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from)
{
    const unsigned char *start = bytes;
    struct jt_record record;
    struct jt_error err, first_err;
    /* Bad records in a row are set aside as one stretch, so that rubbish costs one row however it is cut. */
    for (size_t at = 0, bad_from = 0; bad_from < size; at += record.size) {
        int news = 0;
        record.size = 0;
        if (at < size && (jt_record_read(start + at, size - at, &record, &err) < 0 ||
                          (news = check_record(&record, from, &err)) < 0)) {
            if (at == bad_from)
                first_err = err;
            continue;
        }
        if (bad_from < at) {
            struct jt_channel here = *from;
            char *place = jt_format("%s, byte %zu", from->place, bad_from);
            here.place = place;
            jt_batch_set_aside(batch, start + bad_from, at - bad_from, &here, first_err.text);
            free(place);
        }
        if (at < size)
            jt_record_rows_add(&batch->records, &record, record.subject.self ? from->owner : "", news);
        batch->bytes += record.size;
        bad_from = at + record.size;
    }
}

void jt_batch_add_sched_record_row(struct jt_batch *batch, const struct jt_sched_record_row *row)
{
    struct jt_buffer *list = &batch->statements;
    if (list->size)
        list->data[list->size - 1] = ',';
    jt_buffer_puts(list, list->size ? "{\"said\":" : "[{\"said\":");
    jt_buffer_puts(list, row->said);
    jt_buffer_printf(list, ",\"cluster\":\"%s\",\"raw_id\":\"%s\",\"digest\":%lld", row->cluster, row->raw_id,
                     (long long)row->digest);
    jt_buffer_puts(list, "}]");
    batch->bytes += strlen(row->said);
}

void jt_batch_add_sched_record(struct jt_batch *batch, const struct jt_sched_record *statement)
{
    struct jt_sched_record_row row = jt_sched_record_row_of(statement);
    jt_batch_add_sched_record_row(batch, &row);
    free(row.said);
}

bool jt_batch_is_full(const struct jt_batch *batch)
{
    return batch->bytes >= FULL_BYTES;
}

static int rename_statements(struct jt_batch *batch, const struct jt_pseudonyms *departed, struct jt_error *err)
{
    struct jt_batch renamed = { 0 };
    json_t *rows = json_loadb(batch->statements.data, batch->statements.size, 0, NULL);
    int result = rows ? 0 : jt_fail(err, EINVAL, "a scheduler's record is not UTF-8 text");
    for (size_t i = 0; result >= 0 && i < json_array_size(rows); i++) {
        struct jt_sched_record said;
        jt_fields_init(jt_sched_record_fields, &said);
        result = jt_fields_from_json(jt_sched_record_fields, &said,
                                     json_object_get(json_array_get(rows, i), "said"), err);
        if (result == 0 && (result = jt_rename_sched_record(departed, &said, err)) >= 0)
            jt_batch_add_sched_record(&renamed, &said);
        jt_fields_free(jt_sched_record_fields, &said);
    }
    json_decref(rows);
    jt_buffer_free(result < 0 ? &renamed.statements : &batch->statements);
    if (result >= 0)
        batch->statements = renamed.statements;
    return result;
}

static int rename_departed(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    const struct jt_pseudonyms *departed = jt_pseudonyms_read(db, err);
    if (!departed || !jt_pseudonyms_reach(departed, 0))
        return departed ? 0 : -1;
    for (size_t i = 0; i < json_array_size(batch->set_aside); i++)
        jt_rename_set_aside(departed, json_array_get(batch->set_aside, i));
    if (jt_record_rows_rename(&batch->records, departed, err) < 0)
        return -1;
    return batch->statements.size ? rename_statements(batch, departed, err) : 0;
}

int jt_batch_write(struct jt_batch *batch, struct jt_db *db, struct jt_stored *stored, struct jt_error *err)
{
    *stored = (struct jt_stored){ 0 };
    if (rename_departed(batch, db, err) < 0)
        return -1;
    if (batch->set_aside && !(stored->set_aside = jt_db_rows_for(db, jt_sql_add_set_aside, batch->set_aside, err)))
        return -1;
    if (jt_record_rows_write(&batch->records, db, err) < 0)
        return -1;
    if (!batch->statements.size)
        return 0;
    json_t *rows = jt_db_rows(db, jt_sql_add_statements, JT_PARAMS(batch->statements.data), err);
    if (!rows)
        return -1;
    stored->new_runs = json_integer_value(json_object_get(json_array_get(rows, 0), "new"));
    stored->updated_runs = json_integer_value(json_object_get(json_array_get(rows, 0), "updated"));
    json_decref(rows);
    return 0;
}

static void log_refused(const json_t *refused)
{
    for (size_t i = 0; i < json_array_size(refused) && i < LOGGED_MAX; i++) {
        const json_t *row = json_array_get(refused, i);
        jt_log("%s: %s; kept in the table jobtally.set_aside", jt_row_text(row, "place"),
               jt_row_text(row, "reason"));
    }
    if (json_array_size(refused) > LOGGED_MAX)
        jt_log("%zu more were set aside", json_array_size(refused) - LOGGED_MAX);
}

int jt_batch_commit(struct jt_batch *batch, struct jt_db *db, struct jt_stored *stored, struct jt_error *err)
{
    *stored = (struct jt_stored){ 0 };
    if (!batch->records.count && !batch->statements.size && !batch->set_aside)
        return 0;
    int tries = 3;
    while (jt_db_begin(db, err) < 0 || jt_db_end(db, jt_batch_write(batch, db, stored, err), err) < 0) {
        json_decref(stored->set_aside);
        *stored = (struct jt_stored){ 0 };
        jt_record_rows_undo(&batch->records);
        if (err->errnum != EAGAIN || !--tries)
            return -1;
    }
    jt_record_rows_empty(&batch->records);
    jt_buffer_free(&batch->statements);
    json_decref(batch->set_aside);
    *batch = (struct jt_batch){ batch->records };
    return 0;
}

int jt_batch_store(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    struct jt_stored stored;
    if (jt_batch_commit(batch, db, &stored, err) < 0)
        return -1;
    int count = (int)json_array_size(stored.set_aside);
    log_refused(stored.set_aside);
    json_decref(stored.set_aside);
    return count;
}

void jt_batch_free(struct jt_batch *batch)
{
    jt_record_rows_free(&batch->records);
    jt_buffer_free(&batch->statements);
    json_decref(batch->set_aside);
    *batch = (struct jt_batch){ 0 };
}
