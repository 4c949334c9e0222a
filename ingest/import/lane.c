#include "ingest/import/lane.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/store/renaming.h"
#include "ingest/store/sched_record_row.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/copy.h"

extern const char jt_sql_find_known_keys[];

enum { HELD_BYTES_MAX = 2 << 20 };

struct jt_lane {
    unsigned number;
    struct jt_deriver *deriver;
    struct jt_copy *copy;
    struct jt_sched_records held;
};

/* The statements of one batch, by job key. */
struct work {
    struct item {
        struct jt_sched_record *statement;
        struct jt_sched_record_row row;
    } * items;
    size_t count;
    struct key {
        struct item *first, *end;
        bool known;
    } * keys;
    size_t key_count;
};

struct jt_lane *jt_lane_new(unsigned number, const struct jt_settings *settings)
{
    struct jt_lane *lane = jt_alloc(1, sizeof *lane);
    *lane = (struct jt_lane){ .number = number, .deriver = jt_deriver_new(settings) };
    return lane;
}

void jt_lane_free(struct jt_lane *lane)
{
    jt_deriver_free(lane->deriver);
    jt_copy_close(lane->copy);
    jt_sched_records_free(&lane->held);
    free(lane);
}

static void move_to(struct jt_sched_records *list, struct jt_sched_record *statement)
{
    *jt_sched_records_push(list) = *statement;
    jt_fields_init(jt_sched_record_fields, statement);
}

static int by_key(const struct item *a, const struct item *b)
{
    int order = strcmp(a->row.raw_id, b->row.raw_id);
    return order ? order : strcmp(a->row.cluster, b->row.cluster);
}

/* Of one digest, the one that add_statements.sql would keep comes first. */
static int by_key_then_digest(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int order = by_key(a, b);
    if (!order)
        order = jt_compare(a->row.digest, b->row.digest);
    if (!order)
        order = jt_compare(b->statement->elapsed_ms, a->statement->elapsed_ms);
    return order ? order : strcmp(b->row.said, a->row.said);
}

static bool hold_back(struct jt_lane *lane, const struct key *key, size_t *held_bytes)
{
    size_t bytes = *held_bytes;
    for (const struct item *item = key->first; item < key->end; item++) {
        if (jt_known(item->statement->ended_at))
            return false;
        bytes += strlen(item->row.said);
    }
    if (bytes > HELD_BYTES_MAX)
        return false;
    *held_bytes = bytes;
    for (const struct item *item = key->first; item < key->end; item++)
        move_to(&lane->held, item->statement);
    return true;
}

static void sort_into_keys(struct jt_lane *lane, struct jt_sched_records *statements, bool last, struct work *work)
{
    work->items = jt_alloc(work->count = statements->count, sizeof *work->items);
    for (size_t i = 0; i < work->count; i++)
        work->items[i] = (struct item){ &statements->items[i], jt_sched_record_row_of(&statements->items[i]) };
    JT_SORT(work->items, work->count, by_key_then_digest);
    size_t held_bytes = 0;
    for (struct key key = { work->items }; key.first < work->items + work->count; key.first = key.end) {
        for (key.end = key.first; key.end < work->items + work->count && by_key(key.first, key.end) == 0;)
            key.end++;
        if (last || !hold_back(lane, &key, &held_bytes))
            *JT_PUSH(work->keys, work->key_count) = key;
    }
}

static int mark_known_keys(struct work *work, struct jt_db *db, struct jt_error *err)
{
    struct jt_buffer clusters = { 0 }, raw_ids = { 0 };
    for (size_t k = 0; k < work->key_count; k++) { /* neither can hold a space */
        jt_buffer_add(&clusters, " ", k > 0);
        jt_buffer_puts(&clusters, work->keys[k].first->row.cluster);
        jt_buffer_add(&raw_ids, " ", k > 0);
        jt_buffer_puts(&raw_ids, work->keys[k].first->row.raw_id);
    }
    json_t *rows = jt_db_rows(db, jt_sql_find_known_keys, JT_PARAMS(clusters.data, raw_ids.data), err);
    const json_t *places = json_array_get(rows, 0);
    for (size_t i = 0; i < json_array_size(places); i++)
        work->keys[json_integer_value(json_array_get(places, i))].known = true;
    int result = rows ? 0 : -1;
    json_decref(rows);
    jt_buffer_free(&clusters);
    jt_buffer_free(&raw_ids);
    return result;
}

static int rename_departed(struct work *work, struct jt_db *db, struct jt_error *err)
{
    const struct jt_pseudonyms *departed = jt_pseudonyms_read(db, err);
    int changed = departed ? 0 : -1;
    for (const struct key *key = work->keys; changed >= 0 && key < work->keys + work->key_count; key++) {
        bool any = false;
        for (struct item *item = key->first; changed >= 0 && !key->known && item < key->end; item++)
            if ((changed = jt_rename_sched_record(departed, item->statement, err)) > 0) {
                free(item->row.said);
                item->row = jt_sched_record_row_of(item->statement);
                any = true;
            }
        if (any)
            JT_SORT(key->first, (size_t)(key->end - key->first), by_key_then_digest);
    }
    return changed;
}

static bool names_run(const struct jt_sched_records *list, int64_t started_at)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].event && list->items[i].started_at == started_at)
            return true;
    return false;
}

/* Returns how many runs the key's statements name. */
static int64_t add_new_key(struct jt_lane *lane, const struct key *key)
{
    struct jt_sched_records kept = { 0 };
    int64_t runs = 0;
    for (const struct item *item = key->first; item < key->end; item++) {
        if (item > key->first && item->row.digest == item[-1].row.digest)
            continue;
        runs += !item->statement->event && !names_run(&kept, item->statement->started_at);
        jt_copy_add(lane->copy, &item->row);
        jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&kept), item->statement);
    }
    jt_derive_new_key(lane->deriver, &kept);
    jt_sched_records_free(&kept);
    return runs;
}

/* Returns how many runs it stored. */
static int store_new_keys(struct jt_lane *lane, struct work *work, struct jt_db *db, struct jt_error *err)
{
    if (jt_derive_begin_lane(lane->deriver, db, lane->number, err) < 0 || mark_known_keys(work, db, err) < 0 ||
        rename_departed(work, db, err) < 0 ||
        (!lane->copy && !(lane->copy = jt_copy_open(db, "statement", jt_sched_record_row_pieces, err))))
        return jt_db_end(db, -1, err);
    int runs = 0;
    for (size_t k = 0; k < work->key_count; k++)
        if (!work->keys[k].known)
            runs += (int)add_new_key(lane, &work->keys[k]);
    bool failed = jt_copy_send(lane->copy, db, err) < 0 || jt_derive_send(lane->deriver, db, err) < 0;
    return jt_db_end(db, failed ? -1 : runs, err);
}

static int store_keys(struct jt_lane *lane, struct work *work, struct jt_db *db, struct jt_stored *stored,
                      struct jt_error *err)
{
    /* If another source was quicker with a key, or one cannot be settled, the usual way copes with all of them. */
    int runs = store_new_keys(lane, work, db, err);
    if (runs < 0 && err->errnum != EEXIST && err->errnum != EAGAIN && err->errnum != ERANGE)
        return -1;
    struct jt_batch batch = { 0 };
    for (const struct key *key = work->keys; key < work->keys + work->key_count; key++)
        for (const struct item *item = key->first; item < key->end && (key->known || runs < 0); item++)
            jt_batch_add_sched_record_row(&batch, &item->row);
    struct jt_stored others;
    int result = jt_batch_commit(&batch, db, &others, err);
    stored->new_runs += jt_max(runs, 0) + others.new_runs;
    stored->updated_runs += others.updated_runs;
    jt_batch_free(&batch);
    return result;
}

int jt_lane_store(struct jt_lane *lane, struct jt_db *db, struct jt_sched_records *statements, bool last,
                  struct jt_stored *stored, struct jt_error *err)
{
    struct work work = { 0 };
    for (size_t i = 0; i < lane->held.count; i++)
        move_to(statements, &lane->held.items[i]);
    jt_sched_records_free(&lane->held);
    sort_into_keys(lane, statements, last, &work);
    int result = work.key_count ? store_keys(lane, &work, db, stored, err) : 0;
    for (size_t i = 0; i < work.count; i++)
        free(work.items[i].row.said);
    free(work.items);
    free(work.keys);
    jt_sched_records_free(statements);
    return result;
}
