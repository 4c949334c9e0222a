#include "ingest/store/batch.h"

#include <errno.h>

#include "ingest/store/record_rows.h"
#include "ingest/store/set_aside.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/export/dump.h"
#include "model/segment/segment.h"
#include "record/chunk.h"
#include "record/event.h"

extern const char jt_sql_add_set_aside[];

enum { FULL_BYTES = 2 << 20, LOGGED_MAX = 5, DEADLOCK_TRIES = 3 };

void jt_batch_add_sched_record(struct jt_batch *batch, const struct jt_sched_record *record)
{
    jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&batch->sched_records), record);
    batch->bytes += jt_sched_record_size(record);
}

void jt_batch_set_aside(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from,
                        const char *reason)
{
    json_t *row = json_pack("{so ss? so so}", "place", jt_json_utf8(from->place), "owner", from->owner, "reason",
                            jt_json_utf8(reason), "content", jt_base64_json(bytes, size));
    if (!batch->set_aside)
        batch->set_aside = json_array();
    json_array_append_new(batch->set_aside, row);
    batch->bytes += size;
}

void jt_withhold(struct jt_batch *batch, const void *bytes, size_t size, const char *place, const char *reason)
{
    g_autofree char *note = jt_withheld_note(bytes, size, place);
    jt_batch_set_aside(batch, note, strlen(note), &(struct jt_channel){ .place = place }, reason);
}

/* Returns the record's jt_news, or -1 if it must be set aside. */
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

/* Reads the next record, and returns as check_record does. */
static int read_record(struct jt_record_stream *stream, const struct jt_channel *from, struct jt_record *record,
                       struct jt_error *err)
{
    return jt_record_next(stream, record, err) < 0 ? -1 : check_record(record, from, err);
}

/* Bad records in a row are set aside together, so that rubbish costs one row however it is cut. The first of them
 * has been read. This leaves the stream at the next good record, or soon after `stop`. */
static void set_aside_bad(struct jt_batch *batch, struct jt_record_stream *stream, size_t first, size_t stop,
                          const struct jt_channel *from, const char *reason)
{
    struct jt_record record;
    struct jt_error ignored;
    size_t end = stream->at;
    while (end < stop && read_record(stream, from, &record, &ignored) < 0)
        end = stream->at;
    stream->at = MIN(end, stop + JT_RECORD_MAX); /* a slice's input may end within the next head */
    g_autofree char *place = jt_format("%s, byte %zu", from->place, from->offset + first);
    jt_batch_set_aside(batch, (const char *)stream->bytes + first, stream->at - first,
                       &(struct jt_channel){ place, from->owner }, reason);
}

/* Adds the records that start before `stop`, but at most rows_max rows. */
static void add_records(struct jt_batch *batch, struct jt_record_stream *stream, size_t stop, size_t rows_max,
                        const struct jt_channel *from)
{
    if (!batch->records)
        batch->records = jt_record_rows_new();
    for (size_t rows = 0; stream->at < stop && rows < rows_max; rows++) {
        struct jt_record record;
        struct jt_error problem;
        size_t at = stream->at;
        int news = read_record(stream, from, &record, &problem);
        if (news < 0) {
            set_aside_bad(batch, stream, at, stop, from, problem.text);
            continue;
        }
        jt_record_rows_add(batch->records, &record, record.subject.self ? from->owner : "", news);
        batch->record_count++;
        batch->self_count += record.subject.self;
        batch->bytes += record.size;
    }
}

void jt_batch_add_records(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from)
{
    add_records(batch, &(struct jt_record_stream){ bytes, size }, size, SIZE_MAX, from);
}

size_t jt_batch_add_slice(struct jt_batch *batch, const void *bytes, size_t size, const struct jt_channel *from)
{
    enum { SLICE_ROWS = 4096 };
    struct jt_record_stream stream = { bytes, size };
    add_records(batch, &stream, MIN(size, JT_SLICE_BYTES), SLICE_ROWS, from);
    return stream.at;
}

bool jt_batch_is_full(const struct jt_batch *batch)
{
    return batch->bytes >= FULL_BYTES;
}

static int rename_departed(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    const struct jt_pseudonyms *pseudonyms = jt_pseudonyms_read(db, err);
    if (!pseudonyms)
        return -1;
    if (!jt_pseudonyms_reach(pseudonyms, 0))
        return 0;
    for (size_t i = 0; i < json_array_size(batch->set_aside); i++)
        jt_rename_set_aside(pseudonyms, json_array_get(batch->set_aside, i));
    if (batch->record_count && jt_record_rows_rename(batch->records, pseudonyms, err) < 0)
        return -1;
    jt_auto(jt_sched_records) renamed = { 0 };
    for (size_t i = 0; i < batch->sched_records.count; i++)
        if (jt_rename_sched_record(pseudonyms, &batch->sched_records.items[i], &renamed, err) < 0)
            return -1;
    jt_sched_records_free(&batch->sched_records);
    batch->sched_records = renamed;
    renamed = (struct jt_sched_records){ 0 };
    return 0;
}

static int write_set_aside(struct jt_batch *batch, const json_t *rows, struct jt_db *db, struct jt_error *err)
{
    if (!rows)
        return 0;
    json_auto_t *added = jt_db_rows_for(db, jt_sql_add_set_aside, rows, err);
    if (!added)
        return -1;
    if (!batch->stored.set_aside)
        batch->stored.set_aside = json_array();
    return json_array_extend(batch->stored.set_aside, added);
}

static int write_sched_records(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    jt_auto(jt_job_keys) keys = { 0 };
    struct jt_record_counts counts = { 0 };
    int result = jt_sched_records_store(&batch->sched_records, batch->vouched, &keys, &counts, db, err);
    batch->stored.conflicts = counts.conflicts;
    if (result < 0 || write_set_aside(batch, counts.conflicts, db, err) < 0)
        return -1;
    if (batch->derive && batch->derive(batch->context, &keys, db, err) < 0)
        return -1;
    batch->stored.new_runs = counts.new_runs;
    batch->stored.updated_runs = counts.updated_runs;
    return jt_job_keys_queue(&keys, db, err);
}

static void forget_stored(struct jt_batch *batch)
{
    json_decref(batch->stored.set_aside);
    json_decref(batch->stored.conflicts);
    batch->stored = (struct jt_stored){ 0 };
}

int jt_batch_write(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    forget_stored(batch);
    if (rename_departed(batch, db, err) < 0)
        return -1;
    if (write_set_aside(batch, batch->set_aside, db, err) < 0)
        return -1;
    if (batch->record_count && jt_record_rows_write(batch->records, db, err) < 0)
        return -1;
    return batch->sched_records.count ? write_sched_records(batch, db, err) : 0;
}

static void empty(struct jt_batch *batch)
{
    if (batch->records)
        jt_record_rows_empty(batch->records);
    jt_sched_records_free(&batch->sched_records);
    json_decref(batch->set_aside);
    *batch = (struct jt_batch){ .records = batch->records, .stored = batch->stored };
}

int jt_batch_commit(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    forget_stored(batch);
    if (!batch->record_count && !batch->sched_records.count && !batch->set_aside)
        return 0;
    for (int tries = 1; jt_db_begin(db, err) == 0; tries++) {
        if (jt_db_end(db, jt_batch_write(batch, db, err), err) == 0) {
            empty(batch);
            return 0;
        }
        if (batch->records)
            jt_record_rows_forget_ids(batch->records);
        if (err->errnum != EAGAIN || tries == DEADLOCK_TRIES)
            break;
    }
    return -1;
}

int jt_batch_store(struct jt_batch *batch, struct jt_db *db, struct jt_error *err)
{
    if (jt_batch_commit(batch, db, err) < 0)
        return -1;
    size_t count = json_array_size(batch->stored.set_aside);
    for (size_t i = 0; i < count && i < LOGGED_MAX; i++) {
        const json_t *row = json_array_get(batch->stored.set_aside, i);
        jt_log("%s: %s; kept in the table jobtally.set_aside", jt_row_text(row, "place"),
               jt_row_text(row, "reason"));
    }
    if (count > LOGGED_MAX)
        jt_log("%zu more were set aside", count - LOGGED_MAX);
    return (int)count;
}

void jt_batch_free(struct jt_batch *batch)
{
    g_clear_pointer(&batch->records, jt_record_rows_free);
    forget_stored(batch);
    empty(batch);
}
