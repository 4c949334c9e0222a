#include "ingest/store/record_rows.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/copy.h"
#include "model/segment/segment.h"

extern const char jt_sql_open_part[], jt_sql_add_observations[], jt_sql_find_observations[], jt_sql_add_records[],
    jt_sql_mark_observed[];

enum { WORTH_A_COPY = 32, CACHED_MAX = 200000 };
#define SWEEP_EVERY (15 * JT_MINUTE) /* longer than the longest ship_interval */

struct subject {
    uint64_t token;
    const char *job, *host; /* job is "CLUSTER RAW_ID OWNER"; only the owner can hold a space */
    int64_t id;             /* of its observation; 0 if that is not known */
    bool seen;              /* since the last sweep of the cache */
    char text[];
};

enum kind { CHUNK, EVENT, SEGMENT, DOWNSAMPLED }; /* as add_records.sql numbers them */

struct row {
    struct subject *subject;
    int64_t id, at, last_at;
    size_t offset, size;
    int32_t checksum;
    enum kind kind;
    enum jt_news news;
};

struct jt_record_rows {
    struct row *items;
    size_t count;
    struct jt_buffer bytes; /* of all records */
    GHashTable *subjects;   /* a cache of observations' ids */
    char *session;          /* of the database that those ids are from */
    struct jt_copy *chunks;
    int64_t swept_at, no_copy_until; /* by the monotonic clock */
};

struct chunk_row {
    int64_t observation_id, at, checksum, part;
    struct jt_bytes record;
};
static const struct jt_field chunk_fields[] = {
    JT_FIELD(chunk_row, observation_id, COUNT), JT_FIELD(chunk_row, at, TIME),
    JT_FIELD(chunk_row, checksum, COUNT),       JT_FIELD(chunk_row, part, COUNT),
    JT_FIELD(chunk_row, record, BYTES),         { 0 },
};

static guint hash_subject(const void *key)
{
    const struct subject *s = key;
    return (g_str_hash(s->job) * 31 + g_str_hash(s->host)) * 31 + (guint)(s->token ^ s->token >> 32);
}

static gboolean same_subject(const void *left, const void *right)
{
    const struct subject *a = left, *b = right;
    return a->token == b->token && strcmp(a->host, b->host) == 0 && strcmp(a->job, b->job) == 0;
}

struct jt_record_rows *jt_record_rows_new(void)
{
    struct jt_record_rows *rows = jt_alloc(1, sizeof *rows);
    rows->subjects = g_hash_table_new_full(hash_subject, same_subject, free, NULL);
    return rows;
}

void jt_record_rows_free(struct jt_record_rows *rows)
{
    free(rows->items);
    jt_buffer_free(&rows->bytes);
    g_hash_table_destroy(rows->subjects);
    free(rows->session);
    jt_copy_close(rows->chunks);
    free(rows);
}

static struct subject *subject_of(struct jt_record_rows *rows, const struct jt_subject *of, const char *owner)
{
    const char *words[] = { of->cluster, " ", of->raw_id, " ", owner };
    size_t size = strlen(of->cluster) + strlen(of->raw_id) + strlen(owner) + strlen(of->host) + 4;
    struct subject *subject = jt_resize(NULL, sizeof *subject + size);
    *subject = (struct subject){ .token = of->token, .job = subject->text, .seen = true };
    char *end = subject->text;
    for (size_t i = 0; i < JT_COUNT(words); i++)
        end = stpcpy(end, words[i]);
    subject->host = memcpy(end + 1, of->host, strlen(of->host) + 1);
    struct subject *cached = g_hash_table_lookup(rows->subjects, subject);
    if (!cached) {
        g_hash_table_add(rows->subjects, subject);
        return subject;
    }
    free(subject);
    cached->seen = true;
    return cached;
}

void jt_record_rows_add(struct jt_record_rows *rows, const struct jt_record *record, const char *owner,
                        enum jt_news news)
{
    struct row *row = JT_PUSH(rows->items, rows->count);
    *row = (struct row){ .subject = subject_of(rows, &record->subject, owner),
                         .at = record->at,
                         .offset = rows->bytes.size,
                         .size = record->size,
                         .checksum = (int32_t)record->checksum,
                         .kind = record->type == JT_RECORD_CHUNK ? CHUNK : EVENT,
                         .news = news };
    jt_buffer_add(&rows->bytes, record->bytes, record->size);
    if (record->type != JT_RECORD_SEGMENT)
        return;
    struct jt_segment segment;
    struct jt_error checked_before;
    jt_segment_open(&segment, record, &checked_before);
    row->kind = segment.downsampled ? DOWNSAMPLED : SEGMENT;
    row->last_at = segment.last_at;
    jt_segment_free(&segment);
}

static const char *raw_id_of(const struct subject *subject)
{
    return strchr(subject->job, ' ') + 1;
}

static const char *owner_of(const struct subject *subject)
{
    return strchr(raw_id_of(subject), ' ') + 1;
}

static int rename_row(struct jt_record_rows *rows, size_t index, const struct jt_pseudonyms *pseudonyms,
                      struct jt_error *err)
{
    struct row row = rows->items[index];
    const char *owner = owner_of(row.subject);
    const char *new_owner = *owner ? jt_pseudonym_of(pseudonyms, owner, row.at) : NULL;
    if (!new_owner && row.kind != EVENT)
        return 0;
    jt_auto(jt_buffer) renamed = { 0 };
    struct jt_record record;
    if (jt_record_read(rows->bytes.data + row.offset, row.size, &record, err) < 0)
        return -1;
    int changed = jt_rename_event(pseudonyms, &record, owner, &renamed, err);
    if (changed < 0 || (!changed && !new_owner))
        return changed;
    if (!changed)
        jt_buffer_add(&renamed, record.bytes, record.size);
    if (jt_record_read(renamed.data, renamed.size, &record, err) < 0)
        return -1;
    jt_record_rows_add(rows, &record, new_owner ? new_owner : owner, row.news);
    rows->count--;
    rows->items[index] = rows->items[rows->count];
    return 0;
}

int jt_record_rows_rename(struct jt_record_rows *rows, const struct jt_pseudonyms *pseudonyms, struct jt_error *err)
{
    for (size_t i = 0; i < rows->count; i++)
        if (jt_pseudonyms_reach(pseudonyms, rows->items[i].at) && rename_row(rows, i, pseudonyms, err) < 0)
            return -1;
    return 0;
}

static json_t *subject_json(const struct subject *subject)
{
    const char *raw_id = raw_id_of(subject);
    const char *owner = owner_of(subject);
    return json_pack("{ss% ss% ss ss sI}", "cluster", subject->job, strcspn(subject->job, " "), "raw_id", raw_id,
                     strcspn(raw_id, " "), "owner", owner, "host", subject->host, "token",
                     (json_int_t)subject->token);
}

/* Finds or adds the observation of each subject whose id is not cached. */
static int find_ids(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    g_autoptr(GHashTable) unknown = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < rows->count; i++)
        if (!rows->items[i].subject->id)
            g_hash_table_add(unknown, rows->items[i].subject);
    guint count;
    g_autofree struct subject **subjects = (struct subject **)g_hash_table_get_keys_as_array(unknown, &count);
    if (!count)
        return 0;
    json_auto_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(list, subject_json(subjects[i])) < 0)
            return jt_fail(err, EINVAL, "the name of a file's owner is not UTF-8 text");
    if (jt_db_do_for(db, jt_sql_add_observations, list, err) < 0)
        return -1;
    json_auto_t *ids = jt_db_rows_for(db, jt_sql_find_observations, list, err);
    if (!ids)
        return -1;
    for (size_t i = 0; i < count; i++)
        subjects[i]->id = json_integer_value(json_array_get(ids, i));
    return 0;
}

static int by_key(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->kind != b->kind)
        return jt_compare(a->kind, b->kind);
    if (a->id != b->id)
        return jt_compare(a->id, b->id);
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->checksum, b->checksum);
}

/* COPY costs a third of INSERT, but fails on a chunk that is already stored. Returns how many rows it stored, which
 * are the first ones. */
static int64_t copy_chunks(struct jt_record_rows *rows, int64_t part, struct jt_db *db, struct jt_error *err)
{
    size_t count = 0;
    while (count < rows->count && rows->items[count].kind == CHUNK)
        count++;
    if (count < WORTH_A_COPY || jt_monotonic_ms() < rows->no_copy_until)
        return 0;
    if (!rows->chunks)
        rows->chunks = jt_copy_open(db, "chunk", JT_PIECES(chunk_fields), err);
    if (!rows->chunks || jt_db_script(db, "SAVEPOINT chunks", err) < 0)
        return -1;
    for (const struct row *row = rows->items; row < rows->items + count; row++) {
        struct jt_bytes record = { rows->bytes.data + row->offset, row->size };
        if (row == rows->items || by_key(row - 1, row) != 0)
            jt_copy_add(rows->chunks, &(struct chunk_row){ row->id, row->at, row->checksum, part, record });
    }
    if (jt_copy_send(rows->chunks, db, err) == 0)
        return jt_db_script(db, "RELEASE chunks", err) < 0 ? -1 : (int64_t)count;
    /* More repeats are likely to follow, and PostgreSQL logs each failure. */
    rows->no_copy_until = jt_monotonic_ms() + JT_MINUTE;
    return err->errnum == EEXIST ? jt_db_script(db, "ROLLBACK TO chunks; RELEASE chunks", err) : -1;
}

static int insert_from(const struct jt_record_rows *rows, size_t first, int64_t part, struct jt_db *db,
                       struct jt_error *err)
{
    if (first == rows->count)
        return 0;
    jt_auto(jt_buffer) numbers = { 0 };
    jt_auto(jt_buffer) records = { 0 };
    for (const struct row *row = rows->items + first; row < rows->items + rows->count; row++) {
        const int64_t values[] = {
            row->kind, row->id, row->at, row->last_at, row->checksum, (int64_t)records.size, (int64_t)row->size,
        };
        for (size_t i = 0; i < JT_COUNT(values); i++)
            jt_array_add(&numbers, values[i]);
        jt_buffer_add(&records, rows->bytes.data + row->offset, row->size);
    }
    g_autofree char *coded = g_base64_encode((const guchar *)records.data, records.size);
    return jt_db_do(db, jt_sql_add_records, JT_PARAMS(coded, JT_NUMBER_PARAM(part), numbers.data), err);
}

/* Of events that mean the same, that of the newest observation wins, since it may be a start. */
static bool has_more_news(const struct row *row, const struct row *other)
{
    if (row->news != other->news)
        return row->news > other->news;
    return row->news != JT_NEWS_SAMPLES && row->id > other->id;
}

static int queue_keys(const struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    g_autoptr(GHashTable) jobs = g_hash_table_new(g_str_hash, g_str_equal); /* to the row with the most news */
    for (struct row *row = rows->items; row < rows->items + rows->count; row++) {
        const struct row *best = g_hash_table_lookup(jobs, row->subject->job);
        if (!best || has_more_news(row, best))
            g_hash_table_insert(jobs, (char *)row->subject->job, row);
    }
    jt_auto(jt_buffer) ids = { 0 };
    jt_auto(jt_buffer) news = { 0 };
    GHashTableIter each;
    g_hash_table_iter_init(&each, jobs);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct row *row = value;
        jt_array_add(&ids, row->id);
        jt_array_add(&news, row->news);
    }
    return jt_db_do(db, jt_sql_mark_observed, JT_PARAMS(ids.data, news.data), err);
}

void jt_record_rows_forget_ids(struct jt_record_rows *rows)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, rows->subjects);
    for (void *subject; g_hash_table_iter_next(&each, &subject, NULL);)
        ((struct subject *)subject)->id = 0;
}

int jt_record_rows_write(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *answer = jt_db_row(db, jt_sql_open_part, JT_NO_PARAMS, err);
    if (!answer)
        return -1;
    int64_t part = jt_row_number(answer, "part");
    const char *session = jt_row_text(answer, "session");
    if (!jt_text_equal(session, rows->session)) {
        jt_record_rows_forget_ids(rows);
        free(rows->session);
        rows->session = jt_strdup(session);
    }
    if (find_ids(rows, db, err) < 0)
        return -1;
    for (size_t i = 0; i < rows->count; i++)
        rows->items[i].id = rows->items[i].subject->id;
    JT_SORT(rows->items, rows->count, by_key);
    int64_t copied = copy_chunks(rows, part, db, err);
    if (copied < 0 || insert_from(rows, (size_t)copied, part, db, err) < 0)
        return -1;
    return queue_keys(rows, db, err);
}

static gboolean is_gone(void *key, void *same, void *unused)
{
    (void)same, (void)unused;
    struct subject *subject = key;
    bool seen = subject->seen;
    subject->seen = false;
    return !seen;
}

void jt_record_rows_empty(struct jt_record_rows *rows)
{
    rows->count = 0;
    rows->bytes.size = 0;
    if (g_hash_table_size(rows->subjects) > CACHED_MAX)
        g_hash_table_remove_all(rows->subjects);
    if (jt_monotonic_ms() - rows->swept_at > SWEEP_EVERY) {
        g_hash_table_foreach_remove(rows->subjects, is_gone, NULL);
        rows->swept_at = jt_monotonic_ms();
    }
}
