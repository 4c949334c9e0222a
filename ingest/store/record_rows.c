#include "ingest/store/record_rows.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/store/renaming.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/raw.h"
#include "lib/db/rows.h"
#include "model/segment/segment.h"

extern const char jt_sql_open_part[], jt_sql_add_observations[], jt_sql_find_observations[], jt_sql_add_records[],
    jt_sql_mark_observed[];

enum { WORTH_A_COPY = 32, REMEMBERED_MAX = 200000 };
#define SWEEP_EVERY (15 * JT_MINUTE) /* longer than the longest ship_interval */

struct subject {
    uint64_t token;
    const char *job, *host; /* job is "CLUSTER RAW_ID OWNER"; only the owner can hold a space */
    int64_t id;             /* of its observation; 0 if that is not known */
    bool asked, seen;       /* for its id, in this batch; since the last sweep */
    char text[];
};

enum kind { CHUNK, EVENT, SEGMENT, DOWNSAMPLED }; /* as add_records.sql numbers them */

struct jt_record_row {
    struct subject *subject;
    int64_t id, at, last_at;
    size_t offset, size;
    int32_t checksum;
    enum kind kind;
    enum jt_news news;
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

static struct subject *subject_of(struct jt_record_rows *rows, const struct jt_subject *of, const char *owner)
{
    size_t size = strlen(of->cluster) + strlen(of->raw_id) + strlen(owner) + strlen(of->host) + 4;
    struct subject *subject = jt_resize(NULL, sizeof *subject + size);
    *subject = (struct subject){ of->token, subject->text };
    char *host =
        stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(subject->text, of->cluster), " "), of->raw_id), " "), owner) + 1;
    subject->host = memcpy(host, of->host, strlen(of->host) + 1);
    if (!rows->subjects)
        rows->subjects = g_hash_table_new_full(hash_subject, same_subject, free, NULL);
    struct subject *known = g_hash_table_lookup(rows->subjects, subject);
    if (known)
        free(subject);
    else
        g_hash_table_add(rows->subjects, known = subject);
    known->seen = true;
    return known;
}

void jt_record_rows_add(struct jt_record_rows *rows, const struct jt_record *record, const char *owner,
                        enum jt_news news)
{
    struct jt_record_row *row = JT_PUSH(rows->items, rows->count);
    *row = (struct jt_record_row){ .subject = subject_of(rows, &record->subject, owner),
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
    jt_segment_close(&segment);
}

static int rename_row(struct jt_record_rows *rows, size_t place, const struct jt_pseudonyms *departed,
                      struct jt_error *err)
{
    struct jt_record_row row = rows->items[place];
    const char *owner = strchr(strchr(row.subject->job, ' ') + 1, ' ') + 1;
    const struct jt_pseudonym *user = *owner ? jt_pseudonym_of(departed, owner, row.at) : NULL;
    if (!user && row.kind != EVENT)
        return 0;
    struct jt_buffer renamed = { 0 };
    struct jt_record record;
    int result = jt_record_read(rows->bytes.data + row.offset, row.size, &record, err);
    if (result == 0)
        result = jt_rename_event(departed, &record, owner, &renamed, err);
    if (result == 0 && user)
        jt_buffer_add(&renamed, record.bytes, record.size);
    if (renamed.size && (result = jt_record_read(renamed.data, renamed.size, &record, err)) == 0) {
        jt_record_rows_add(rows, &record, user ? user->name : owner, row.news);
        rows->items[place] = rows->items[--rows->count];
    }
    jt_buffer_free(&renamed);
    return result;
}

int jt_record_rows_rename(struct jt_record_rows *rows, const struct jt_pseudonyms *departed, struct jt_error *err)
{
    for (size_t i = 0; i < rows->count; i++)
        if (jt_pseudonyms_reach(departed, rows->items[i].at) && rename_row(rows, i, departed, err) < 0)
            return -1;
    return 0;
}

static json_t *subject_json(const struct subject *subject)
{
    const char *raw_id = strchr(subject->job, ' ') + 1, *owner = strchr(raw_id, ' ') + 1;
    return json_pack("{ss% ss% ss ss sI}", "cluster", subject->job, (size_t)(raw_id - 1 - subject->job), "raw_id",
                     raw_id, (size_t)(owner - 1 - raw_id), "owner", owner, "host", subject->host, "token",
                     (json_int_t)subject->token);
}

static int find_ids(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    struct subject **asked = NULL;
    size_t count = 0;
    json_t *list = json_array(), *ids = NULL;
    for (size_t i = 0; i < rows->count; i++) {
        struct subject *subject = rows->items[i].subject;
        if (subject->id || subject->asked)
            continue;
        subject->asked = true;
        *JT_PUSH(asked, count) = subject; /* NOLINT(bugprone-sizeof-expression) */
        json_array_append_new(list, subject_json(subject));
    }
    if (count && jt_db_do_for(db, jt_sql_add_observations, list, err) == 0)
        ids = jt_db_rows_for(db, jt_sql_find_observations, list, err);
    int result = count && !ids ? -1 : 0;
    if (ids && json_array_size(ids) != count)
        result = jt_fail(err, EINVAL, "the name of a file's owner is not UTF-8 text");
    for (size_t i = 0; i < count; i++) {
        asked[i]->id = json_integer_value(json_array_get(ids, i));
        asked[i]->asked = false;
    }
    for (size_t i = 0; i < rows->count; i++)
        rows->items[i].id = rows->items[i].subject->id;
    json_decref(ids);
    json_decref(list);
    free(asked);
    return result;
}

static int by_key(const void *left, const void *right)
{
    const struct jt_record_row *a = left, *b = right;
    if (a->kind != b->kind)
        return jt_compare(a->kind, b->kind);
    return a->id != b->id   ? jt_compare(a->id, b->id)
           : a->at != b->at ? jt_compare(a->at, b->at)
                            : jt_compare(a->checksum, b->checksum);
}

/* COPY costs a third of INSERT, but cannot pass over a repeat. Returns how many of the rows it stored. */
static int64_t copy_chunks(struct jt_record_rows *rows, int32_t part, struct jt_db *db, struct jt_error *err)
{
    size_t count = 0;
    while (count < rows->count && rows->items[count].kind == CHUNK)
        count++;
    if (count < WORTH_A_COPY || jt_monotonic_ms() < rows->careful_until)
        return 0;
    struct jt_buffer copy = { 0 };
    for (const struct jt_record_row *row = rows->items; row < rows->items + count; row++) {
        if (row > rows->items && by_key(row - 1, row) == 0)
            continue;
        jt_raw_row(&copy, 5);
        jt_raw_int8(&copy, row->id);
        jt_raw_time(&copy, row->at);
        jt_raw_int4(&copy, row->checksum);
        jt_raw_bytes(&copy, rows->bytes.data + row->offset, row->size);
        jt_raw_int4(&copy, part);
    }
    int result = jt_db_script(db, "SAVEPOINT chunks", err);
    if (result == 0)
        result = jt_db_copy(db, "COPY chunk FROM STDIN (FORMAT binary)", copy.data, copy.size, err);
    jt_buffer_free(&copy);
    if (result == 0)
        return jt_db_script(db, "RELEASE chunks", err) < 0 ? -1 : (int64_t)count;
    rows->careful_until =
        jt_monotonic_ms() + JT_MINUTE; /* repeats come in runs, and PostgreSQL logs each failure */
    return err->errnum == EEXIST ? jt_db_script(db, "ROLLBACK TO chunks; RELEASE chunks", err) : -1;
}

static int insert_from(const struct jt_record_rows *rows, size_t first, int32_t part, struct jt_db *db,
                       struct jt_error *err)
{
    struct jt_buffer numbers = { 0 };
    char *hex = jt_resize(NULL, 2 * rows->bytes.size + 3), *end = stpcpy(hex, "\\x"), part_text[12];
    int64_t offset = 0;
    for (const struct jt_record_row *row = rows->items + first; row < rows->items + rows->count; row++) {
        const int64_t values[] = { row->kind,     row->id, row->at,           row->last_at,
                                   row->checksum, offset,  (int64_t)row->size };
        for (size_t i = 0; i < JT_COUNT(values); i++)
            jt_raw_element(&numbers, values[i]);
        const unsigned char *bytes = (const unsigned char *)rows->bytes.data + row->offset;
        for (size_t i = 0; i < row->size; i++) {
            *end++ = "0123456789abcdef"[bytes[i] >> 4];
            *end++ = "0123456789abcdef"[bytes[i] & 15];
        }
        offset += (int64_t)row->size;
    }
    *end = '\0';
    snprintf(part_text, sizeof part_text, "%d", part);
    int result = offset ? jt_db_do(db, jt_sql_add_records, JT_PARAMS(hex, part_text, numbers.data), err) : 0;
    jt_buffer_free(&numbers);
    free(hex);
    return result;
}

static int mark_keys(const struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    GHashTable *jobs = g_hash_table_new(g_str_hash, g_str_equal); /* to the row with the most news */
    for (struct jt_record_row *row = rows->items; row < rows->items + rows->count; row++) {
        const struct jt_record_row *best = g_hash_table_lookup(jobs, row->subject->job);
        if (!best || row->news > best->news || (row->news && row->news == best->news && row->id > best->id))
            g_hash_table_insert(jobs, (char *)row->subject->job, row);
    }
    struct jt_buffer ids = { 0 }, news = { 0 };
    GHashTableIter each;
    g_hash_table_iter_init(&each, jobs);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct jt_record_row *row = value;
        jt_raw_element(&ids, row->id);
        jt_raw_element(&news, row->news);
    }
    int result = jt_db_do(db, jt_sql_mark_observed, JT_PARAMS(ids.data, news.data), err);
    jt_buffer_free(&ids);
    jt_buffer_free(&news);
    g_hash_table_destroy(jobs);
    return result;
}

static void forget_id(void *subject, void *same, void *unused)
{
    (void)same, (void)unused;
    ((struct subject *)subject)->id = 0;
}

void jt_record_rows_undo(struct jt_record_rows *rows)
{
    if (rows->subjects)
        g_hash_table_foreach(rows->subjects, forget_id, NULL);
}

int jt_record_rows_write(struct jt_record_rows *rows, struct jt_db *db, struct jt_error *err)
{
    if (!rows->count)
        return 0;
    json_t *answer = jt_db_rows(db, jt_sql_open_part, JT_NO_PARAMS, err);
    if (!answer)
        return -1;
    int32_t part = (int32_t)jt_row_number(json_array_get(answer, 0), "part");
    const char *mark = jt_row_text(json_array_get(answer, 0), "mark");
    if (!jt_text_equal(mark, rows->mark)) {
        jt_record_rows_undo(rows);
        free(rows->mark);
        rows->mark = jt_strdup(mark);
    }
    json_decref(answer);
    if (find_ids(rows, db, err) < 0)
        return -1;
    JT_SORT(rows->items, rows->count, by_key);
    int64_t copied = copy_chunks(rows, part, db, err);
    return copied < 0 || insert_from(rows, (size_t)copied, part, db, err) < 0 ? -1 : mark_keys(rows, db, err);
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
    if (!rows->remembers) {
        jt_record_rows_free(rows);
        return;
    }
    rows->count = rows->bytes.size = 0;
    if (rows->subjects && g_hash_table_size(rows->subjects) > REMEMBERED_MAX)
        g_hash_table_remove_all(rows->subjects);
    if (rows->subjects && jt_monotonic_ms() - rows->swept_at > SWEEP_EVERY) {
        g_hash_table_foreach_remove(rows->subjects, is_gone, NULL);
        rows->swept_at = jt_monotonic_ms();
    }
}

void jt_record_rows_free(struct jt_record_rows *rows)
{
    free(rows->items);
    jt_buffer_free(&rows->bytes);
    if (rows->subjects)
        g_hash_table_destroy(rows->subjects);
    free(rows->mark);
    *rows = (struct jt_record_rows){ 0 };
}
