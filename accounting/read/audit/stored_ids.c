#include "accounting/read/audit/stored_ids.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"

extern const char jt_sql_audit_ids[];

/* An id with more runs and records than this stays in memory, since later batches may name it again. */
enum { FEW = 16 };

struct span {
    int64_t submit, start, end; /* one that is open ends at INT64_MAX */
};

struct stored_run {
    const json_t *row;
    struct span span;
    int64_t latest_end; /* of this run and those before it */
};

struct jt_stored_id {
    json_t *row;             /* of audit_ids.sql */
    json_t *records;         /* arrays, by key_of_record */
    struct stored_run *runs; /* in the order of their start */
    size_t count;
};

struct jt_stored_ids {
    GHashTable *by_key;
};

static char *key_of_id(const json_t *record)
{
    const char *cluster = jt_row_text(record, "cluster");
    return jt_format("%zu %s%s", strlen(cluster), cluster, jt_row_text(record, "raw_id"));
}

static char *key_of_record(const json_t *record)
{
    const char *change = jt_row_text(record, "event");
    if (change)
        return jt_format("%" PRId64 " %s", jt_row_time(record, "start_stamp"), change);
    return jt_format("%" PRId64, jt_row_time(record, "started_at"));
}

static struct span span_of(const json_t *row)
{
    return (struct span){ jt_row_time(row, "submitted_at"), jt_row_time(row, "started_at"),
                          jt_or(jt_row_time(row, "ended_at"), INT64_MAX) };
}

static void fill(struct jt_stored_id *id, json_t *row)
{
    const json_t *runs = json_object_get(row, "runs");
    id->row = json_incref(row);
    id->count = json_array_size(runs);
    id->runs = jt_alloc(id->count, sizeof *id->runs);
    int64_t latest_end = JT_UNKNOWN;
    for (size_t i = 0; i < id->count; i++) {
        struct span span = span_of(json_array_get(runs, i));
        latest_end = jt_max(latest_end, span.end);
        id->runs[i] = (struct stored_run){ json_array_get(runs, i), span, latest_end };
    }
    size_t i;
    json_t *record;
    json_array_foreach (json_object_get(row, "records"), i, record) {
        g_autofree char *key = key_of_record(record);
        if (!id->records)
            id->records = json_object();
        if (!json_object_get(id->records, key))
            json_object_set_new(id->records, key, json_array());
        json_array_append(json_object_get(id->records, key), record);
    }
}

static void free_id(void *pointer)
{
    struct jt_stored_id *id = pointer;
    json_decref(id->row);
    json_decref(id->records);
    free(id->runs);
    free(id);
}

struct jt_stored_ids *jt_stored_ids_new(void)
{
    struct jt_stored_ids *ids = jt_alloc(1, sizeof *ids);
    ids->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, free, free_id);
    return ids;
}

void jt_stored_ids_free(struct jt_stored_ids *ids)
{
    g_hash_table_destroy(ids->by_key);
    free(ids);
}

static gboolean is_small(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *context)
{
    const struct jt_stored_id *id = value;
    return id->count + json_object_size(id->records) <= FEW;
}

int jt_stored_ids_read(struct jt_stored_ids *ids, const json_t *records, struct jt_db *db, struct jt_error *err)
{
    g_hash_table_foreach_remove(ids->by_key, is_small, NULL);
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    json_auto_t *wanted = json_array();
    size_t i;
    const json_t *record;
    json_array_foreach (records, i, record) {
        if (jt_stored_id_of(ids, record))
            continue;
        struct jt_stored_id *id = jt_alloc(1, sizeof *id);
        g_hash_table_insert(ids->by_key, key_of_id(record), id);
        g_ptr_array_add(added, id);
        json_array_append_new(wanted, json_pack("{sO sO}", "cluster", json_object_get(record, "cluster"), "raw_id",
                                                json_object_get(record, "raw_id")));
    }
    json_auto_t *rows = jt_db_rows_for(db, jt_sql_audit_ids, wanted, err);
    if (!rows)
        return -1;
    for (i = 0; i < added->len; i++)
        fill(added->pdata[i], json_array_get(rows, i));
    return 0;
}

const struct jt_stored_id *jt_stored_id_of(const struct jt_stored_ids *ids, const json_t *record)
{
    g_autofree char *key = key_of_id(record);
    return g_hash_table_lookup(ids->by_key, key);
}

bool jt_stored_id_is_pending(const struct jt_stored_id *id)
{
    return json_is_true(json_object_get(id->row, "pending"));
}

/* The place of the first run that starts at or after the time. */
static size_t first_from(const struct jt_stored_id *id, int64_t time)
{
    size_t low = 0;
    size_t high = id->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (id->runs[middle].span.start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct candidate {
    const struct stored_run *run;
    bool same;
    int64_t distance;
    bool same_submit;
};

static void consider(struct candidate *best, const struct stored_run *run, struct span record)
{
    struct span span = run->span;
    bool same_submit = span.submit == record.submit;
    bool submit_fits = same_submit || !jt_known(span.submit) || !jt_known(record.submit);
    bool same = span.start == record.start || (submit_fits && span.start < record.end && record.start < span.end);
    struct candidate next = { run, same, llabs(span.start - record.start), same_submit };
    int order = best->run ? best->same - next.same : -1;
    if (!order)
        order = jt_compare(next.distance, best->distance);
    if (!order)
        order = best->same_submit - next.same_submit;
    if (order < 0 || (order == 0 && run < best->run))
        *best = next;
}

/* The search goes outwards from the record's start, so it can end at a run that is farther off than the best, if
 * the best is the same as the record, or if no run from there on overlaps the record. */
static bool ends_search(const struct candidate *best, int64_t distance, bool may_overlap)
{
    return best->run && distance > best->distance && (best->same || !may_overlap);
}

struct jt_nearest_run jt_stored_id_nearest(const struct jt_stored_id *id, const json_t *record)
{
    struct span span = span_of(record);
    struct candidate best = { 0 };
    size_t middle = first_from(id, span.start);
    for (const struct stored_run *run = id->runs + middle; run < id->runs + id->count; run++) {
        if (ends_search(&best, run->span.start - span.start, run->span.start < span.end))
            break;
        consider(&best, run, span);
    }
    for (size_t i = middle; i-- > 0;) {
        const struct stored_run *run = &id->runs[i];
        if (ends_search(&best, span.start - run->span.start, run->latest_end > span.start))
            break;
        consider(&best, run, span);
    }
    return (struct jt_nearest_run){ best.run ? best.run->row : NULL, best.same };
}

json_t *jt_stored_id_overlapped(const struct jt_stored_id *id, const json_t *record)
{
    json_t *found = json_array();
    if (!id->records)
        return found;
    int64_t start = jt_row_time(record, "started_at");
    size_t i = first_from(id, jt_or(jt_row_time(record, "ended_at"), start) + 1);
    while (i-- > 0 && id->runs[i].latest_end >= start)
        if (id->runs[i].span.end >= start && id->runs[i].span.end != INT64_MAX)
            json_array_append(found, (json_t *)id->runs[i].row);
    return found;
}

const json_t *jt_stored_id_records_like(const struct jt_stored_id *id, const json_t *record)
{
    g_autofree char *key = key_of_record(record);
    return json_object_get(id->records, key);
}
