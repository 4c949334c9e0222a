#include "ingest/store/sched_records.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/copy.h"

extern const char jt_sql_replace_sched_records[], jt_sql_queue_keys[];

/* Each further try follows a commit by another writer of the same records. */
enum { TRIES_MAX = 100 };
/* A running job is derived again after this part of its age, and at the latest after WAIT_MAX. */
enum { WAIT_SHARE = 20 };
#define WAIT_MAX (15 * JT_MINUTE)

/* A row of the table statement, with the record that it holds. */
struct row {
    char *cluster, *raw_id; /* borrowed */
    /* Records with one digest replace each other. It covers all of a change or a finished run, but of an open run
     * only the source, start and submit time. Digests are stored, so what goes into one must never change. */
    int64_t digest;
    char *said;
    const struct jt_sched_record *record;
    const struct jt_stored_record *stored; /* NULL if the record has just come */
};
static const struct jt_field row_fields[] = {
    JT_FIELD(row, cluster, TEXT),
    JT_FIELD(row, raw_id, TEXT),
    JT_FIELD(row, digest, COUNT),
    JT_FIELD(row, said, TEXT),
    { 0 },
};

/* What is to be written for a whole list of records. */
struct changes {
    struct jt_copy *added;
    json_t *replaced; /* for replace_sched_records.sql */
    struct jt_record_counts counts;
};

/* It only tells apart the few records of one job id, so 63 bits of MD5 will do. */
static int64_t digest_of(const char *text)
{
    uint64_t halves[2];
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(sum, (const guchar *)text, -1);
    g_checksum_get_digest(sum, (guint8 *)halves, &(gsize){ sizeof halves });
    return (int64_t)(le64toh(halves[0]) >> 1);
}

/* The caller frees `said`. */
static struct row row_of(const struct jt_sched_record *record)
{
    json_auto_t *json = jt_fields_to_stored_json(jt_sched_record_fields, record, json_object());
    char *said = json_dumps(json, JSON_COMPACT);
    g_autofree char *open_run = NULL;
    if (!jt_known(record->ended_at) && !record->event)
        open_run = jt_format("%s %" PRId64 " %" PRId64, record->source, record->started_at, record->submitted_at);
    return (struct row){ record->cluster, record->raw_id, digest_of(open_run ? open_run : said), said, record };
}

size_t jt_sched_record_size(const struct jt_sched_record *record)
{
    enum { USUAL_SIZE = 500 };
    const char *unbounded[] = { record->name, record->hosts, record->constraints, record->steps };
    size_t size = USUAL_SIZE;
    for (size_t i = 0; i < JT_COUNT(unbounded); i++)
        size += unbounded[i] ? strlen(unbounded[i]) : 0;
    return size;
}

int jt_sched_record_by_key(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = strcmp(a->raw_id, b->raw_id);
    return order ? order : strcmp(a->cluster, b->cluster);
}

/* Among rows with one digest, the one to keep comes first: that of the longest elapsed time. Of equal rows, that is
 * the stored one. */
static int by_digest(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->digest != b->digest)
        return jt_compare(a->digest, b->digest);
    if (a->record->elapsed_ms != b->record->elapsed_ms)
        return jt_compare(b->record->elapsed_ms, a->record->elapsed_ms);
    int order = strcmp(b->said, a->said);
    return order ? order : !a->stored - !b->stored;
}

static int stored_by_digest(const void *left, const void *right)
{
    const struct jt_stored_record *a = left, *b = right;
    return jt_compare(a->digest, b->digest);
}

/* Most records that come again are exact repeats, and this finds that out without parsing any. */
static bool are_all_stored(struct jt_job_key *key, const struct row *rows, size_t count)
{
    if (!key->stored_count)
        return false;
    JT_SORT(key->stored, key->stored_count, stored_by_digest);
    for (size_t i = 0; i < count; i++) {
        const struct jt_stored_record wanted = { rows[i].digest };
        const struct jt_stored_record *found =
            bsearch(&wanted, key->stored, key->stored_count, sizeof wanted, stored_by_digest);
        if (!found || strcmp(found->said, rows[i].said) != 0)
            return false;
    }
    return true;
}

/* Stored rows come before the new ones of their run. */
static int by_start(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = jt_compare(a->record->started_at, b->record->started_at);
    return order ? order : !a->stored - !b->stored;
}

/* The rows are the key's stored ones, and those that are written now. */
static void count_runs(struct jt_record_counts *counts, struct row *rows, size_t count)
{
    JT_SORT(rows, count, by_start);
    const struct row *previous = NULL;
    for (const struct row *row = rows; row < rows + count; row++) {
        if (row->record->event)
            continue;
        bool same_run = previous && previous->record->started_at == row->record->started_at;
        if (!row->stored && !same_run)
            counts->new_runs++;
        else if (!row->stored && previous->stored)
            counts->updated_runs++;
        previous = row;
    }
}

/* `old` is the stored row with the same digest, or NULL. */
static void write_row(struct changes *changes, struct jt_job_key *key, const struct row *row, const struct row *old)
{
    int64_t can_wait_ms = JT_UNKNOWN;
    if (old) {
        json_array_append_new(changes->replaced, json_pack("{ss ss sI ss sI}", "cluster", row->cluster, "raw_id",
                                                           row->raw_id, "digest", (json_int_t)row->digest, "said",
                                                           row->said, "version", (json_int_t)old->stored->version));
    } else {
        jt_copy_add(changes->added, row);
    }
    if (old && !jt_known(row->record->ended_at) && !row->record->event)
        can_wait_ms = jt_min(row->record->elapsed_ms / WAIT_SHARE, WAIT_MAX);
    if (!key->pending || can_wait_ms < key->can_wait_ms) /* unknown is below every number */
        key->can_wait_ms = can_wait_ms;
    key->pending = true;
}

/* Settles which of the key's stored and new rows stand. */
static void merge_rows(struct changes *changes, struct jt_job_key *key, const struct row *fresh, size_t fresh_count)
{
    jt_auto(jt_sched_records) parsed = { 0 };
    bool readable = true;
    for (size_t i = 0; i < key->stored_count; i++) {
        struct jt_error reported_when_derived;
        readable &= jt_stored_record_parse(&key->stored[i], &parsed, &reported_when_derived) == 0;
    }
    size_t count = fresh_count + key->stored_count;
    g_autofree struct row *rows = jt_alloc(count, sizeof *rows);
    memcpy(rows, fresh, fresh_count * sizeof *rows);
    for (size_t i = 0; i < key->stored_count; i++)
        rows[fresh_count + i] = (struct row){ key->cluster,        key->raw_id,      key->stored[i].digest,
                                              key->stored[i].said, &parsed.items[i], &key->stored[i] };
    JT_SORT(rows, count, by_digest);

    g_autofree struct row *counted = jt_alloc(count, sizeof *counted);
    size_t counted_count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct row *best = &rows[first], *old = NULL;
        for (; end < count && rows[end].digest == best->digest; end++)
            if (rows[end].stored)
                old = &rows[end];
        if (old)
            counted[counted_count++] = *old;
        if (best != old) {
            counted[counted_count++] = *best;
            write_row(changes, key, best, old);
        }
        if (readable)
            jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&key->records), best->record);
    }
    count_runs(&changes->counts, counted, counted_count);
}

static void add_changes(struct changes *changes, struct jt_job_key *key, const struct jt_sched_record *records,
                        size_t count)
{
    g_autofree struct row *rows = jt_alloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = row_of(&records[i]);
    key->pending = false;
    if (!are_all_stored(key, rows, count))
        merge_rows(changes, key, rows, count);
    for (size_t i = 0; i < count; i++)
        free(rows[i].said);
}

static size_t end_of_key(const struct jt_sched_records *records, size_t first)
{
    size_t end = first + 1;
    while (end < records->count && jt_sched_record_by_key(&records->items[first], &records->items[end]) == 0)
        end++;
    return end;
}

/* Fails with EEXIST if another writer has changed these keys' records since they were read. */
static int try_to_store(const struct jt_sched_records *records, struct jt_job_keys *keys,
                        struct jt_record_counts *counts, struct jt_db *db, struct jt_error *err)
{
    for (size_t first = 0; first < records->count; first = end_of_key(records, first))
        jt_job_keys_add(keys, records->items[first].cluster, records->items[first].raw_id, "");
    g_autoptr(jt_copy) added = jt_copy_open(db, "statement", JT_PIECES(row_fields), err);
    if (!added || jt_job_keys_read(keys, db, err) < 0)
        return -1;
    json_auto_t *replaced = json_array();
    struct changes changes = { added, replaced };
    for (size_t k = 0, first = 0; k < keys->count; k++) {
        size_t end = end_of_key(records, first);
        add_changes(&changes, &keys->items[k], &records->items[first], end - first);
        first = end;
    }
    *counts = changes.counts;
    if (jt_copy_send(added, db, err) < 0)
        return -1;
    if (!json_array_size(replaced))
        return 0;
    json_auto_t *done = jt_db_rows_for(db, jt_sql_replace_sched_records, replaced, err);
    if (done && json_array_size(done) < json_array_size(replaced))
        return jt_fail(err, EEXIST, "another program keeps changing the same scheduler records");
    return done ? 0 : -1;
}

int jt_sched_records_store(struct jt_sched_records *records, struct jt_job_keys *keys,
                           struct jt_record_counts *counts, struct jt_db *db, struct jt_error *err)
{
    JT_SORT(records->items, records->count, jt_sched_record_by_key); /* so that two writers cannot deadlock */
    if (jt_db_script(db, "SAVEPOINT records", err) < 0)
        return -1;
    for (int tries = 1; try_to_store(records, keys, counts, db, err) < 0; tries++) {
        jt_job_keys_free(keys);
        if (err->errnum != EEXIST || tries == TRIES_MAX || jt_db_script(db, "ROLLBACK TO records", err) < 0)
            return -1;
    }
    return jt_db_script(db, "RELEASE records", err);
}

int jt_job_keys_queue(const struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err)
{
    jt_auto(jt_key_params) params = { 0 };
    jt_auto(jt_buffer) waits = { 0 };
    for (size_t k = 0; k < keys->count; k++) {
        if (!keys->items[k].pending)
            continue;
        jt_key_params_add(&params, &keys->items[k]);
        jt_array_add(&waits, jt_or(keys->items[k].can_wait_ms, -1));
    }
    if (!params.count)
        return 0;
    return jt_db_do(db, jt_sql_queue_keys, JT_PARAMS(JT_KEY_VALUES(params), waits.data), err);
}
