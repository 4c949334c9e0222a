#include "ingest/import/loader.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/derive/deriver.h"
#include "ingest/store/pseudonyms.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/copy.h"
#include "lib/db/open.h"

extern const char jt_sql_find_known_keys[];

enum { BATCH_BYTES = 1 << 20, HELD_BYTES_MAX = 2 << 20 };
/* With more pending changes than this, a worker's commit would update the rollups while all others wait for it. */
enum { ROLL_UP_AFTER = 40000 };

static const struct jt_field row_fields[] = {
    JT_FIELD(jt_sched_record_row, cluster, TEXT),
    JT_FIELD(jt_sched_record_row, raw_id, TEXT),
    JT_FIELD(jt_sched_record_row, digest, COUNT),
    JT_FIELD(jt_sched_record_row, said, TEXT),
    { 0 },
};

struct worker {
    struct jt_sched_records filling; /* the next batch */
    size_t bytes;
    bool tried_to_connect;
    GThread *thread;
    /* While there is a thread, only that uses the rest. */
    unsigned shard;
    struct jt_db *own_db, *db;
    struct jt_deriver *deriver;
    struct jt_copy *copy;
    struct jt_sched_records batch, held; /* held are the keys that wait for a later batch */
    bool last, failed;
    int64_t new_runs, updated_runs;
    struct jt_error err;
};

struct rollup_thread {
    struct jt_db *db;
    GThread *thread;
    atomic_bool busy;
    size_t records; /* handed to workers since it last began */
};

struct jt_loader {
    struct jt_db *db;
    const struct jt_settings *settings;
    struct worker workers[JT_SHARDS];
    struct rollup_thread rollup;
    const struct jt_error *failure;
};

/* The records of one job key, in a sorted batch. */
struct key {
    struct jt_sched_record *first, *end;
    bool needs_batch;
};

struct keys {
    struct key *items;
    size_t count;
};

static void move_to(struct jt_sched_records *list, struct jt_sched_record *record)
{
    *jt_sched_records_push(list) = *record;
    jt_fields_init(jt_sched_record_fields, record);
}

static int by_key(const void *left, const void *right)
{
    const struct jt_sched_record *a = left, *b = right;
    int order = strcmp(a->raw_id, b->raw_id);
    return order ? order : strcmp(a->cluster, b->cluster);
}

/* A key that has only open runs waits for a later batch, because their ends are likely to follow. */
static bool hold_back(struct worker *worker, struct key key, size_t *held_bytes)
{
    size_t bytes = *held_bytes;
    for (const struct jt_sched_record *record = key.first; record < key.end; record++) {
        if (jt_known(record->ended_at))
            return false;
        bytes += jt_sched_record_size(record);
    }
    if (worker->last || bytes > HELD_BYTES_MAX)
        return false;
    *held_bytes = bytes;
    for (struct jt_sched_record *record = key.first; record < key.end; record++)
        move_to(&worker->held, record);
    return true;
}

static struct keys sort_into_keys(struct worker *worker)
{
    struct jt_sched_records *batch = &worker->batch;
    for (size_t i = 0; i < worker->held.count; i++)
        move_to(batch, &worker->held.items[i]);
    jt_sched_records_free(&worker->held);
    JT_SORT(batch->items, batch->count, by_key);
    struct keys keys = { 0 };
    size_t held_bytes = 0;
    for (size_t first = 0, end = 0; first < batch->count; first = end) {
        while (end < batch->count && by_key(&batch->items[first], &batch->items[end]) == 0)
            end++;
        struct key key = { batch->items + first, batch->items + end };
        if (!hold_back(worker, key, &held_bytes))
            *JT_PUSH(keys.items, keys.count) = key;
    }
    return keys;
}

static int mark_known_keys(struct keys keys, struct jt_db *db, struct jt_error *err)
{
    jt_auto(jt_buffer) clusters = { 0 };
    jt_auto(jt_buffer) raw_ids = { 0 };
    for (size_t k = 0; k < keys.count; k++) { /* neither can hold a space */
        jt_buffer_add(&clusters, " ", k > 0);
        jt_buffer_puts(&clusters, keys.items[k].first->cluster);
        jt_buffer_add(&raw_ids, " ", k > 0);
        jt_buffer_puts(&raw_ids, keys.items[k].first->raw_id);
    }
    g_autoptr(jt_result) result = jt_db_query(db, jt_sql_find_known_keys, JT_PARAMS(clusters.data, raw_ids.data));
    json_t *place;
    while (jt_result_next_json(result, &place))
        keys.items[json_integer_value(place)].needs_batch = true;
    return jt_result_end(result, err);
}

/* Only a batch stores records under a pseudonym, so the keys of departed users are left to it. */
static int mark_departed(struct keys keys, struct jt_db *db, struct jt_error *err)
{
    const struct jt_pseudonyms *pseudonyms = jt_pseudonyms_read(db, err);
    if (!pseudonyms)
        return -1;
    for (struct key *key = keys.items; key < keys.items + keys.count; key++)
        for (const struct jt_sched_record *record = key->first; record < key->end && !key->needs_batch; record++) {
            if (!jt_pseudonyms_reach(pseudonyms, record->started_at))
                continue;
            jt_auto(jt_sched_records) trial = { 0 };
            int changed = jt_rename_sched_record(pseudonyms, record, &trial, err);
            if (changed < 0)
                return -1;
            key->needs_batch = changed;
        }
    return 0;
}

struct item {
    const struct jt_sched_record *record;
    struct jt_sched_record_row row;
};

/* Among records with one digest, the one that add_sched_records.sql would keep comes first. */
static int by_digest(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->row.digest != b->row.digest)
        return jt_compare(a->row.digest, b->row.digest);
    if (a->record->elapsed_ms != b->record->elapsed_ms)
        return jt_compare(b->record->elapsed_ms, a->record->elapsed_ms);
    return strcmp(b->row.said, a->row.said);
}

static bool names_run(const struct jt_sched_records *list, int64_t started_at)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].event && list->items[i].started_at == started_at)
            return true;
    return false;
}

/* Buffers the key's records and all that follows from them. Returns how many runs they name. */
static int add_new_key(struct worker *worker, struct key key)
{
    size_t count = (size_t)(key.end - key.first);
    g_autofree struct item *items = jt_alloc(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct item){ &key.first[i], jt_sched_record_row_of(&key.first[i]) };
    JT_SORT(items, count, by_digest);
    jt_auto(jt_sched_records) kept = { 0 };
    int runs = 0;
    for (const struct item *item = items; item < items + count; item++) {
        if (item == items || item->row.digest != item[-1].row.digest) {
            runs += !item->record->event && !names_run(&kept, item->record->started_at);
            jt_copy_add(worker->copy, &item->row);
            jt_fields_fill(jt_sched_record_fields, jt_sched_records_push(&kept), item->record);
        }
        free(item->row.said);
    }
    jt_derive_new_key(worker->deriver, &kept);
    return runs;
}

/* Within a transaction. Returns how many runs it stored. */
static int store_new_keys(struct worker *worker, struct keys keys, struct jt_error *err)
{
    struct jt_db *db = worker->db;
    if (!worker->copy)
        worker->copy = jt_copy_open(db, "statement", JT_PIECES(row_fields), err);
    if (!worker->copy || jt_derive_lock_shard(worker->deriver, db, worker->shard, err) < 0)
        return -1;
    if (mark_known_keys(keys, db, err) < 0 || mark_departed(keys, db, err) < 0)
        return -1;
    int runs = 0;
    for (size_t k = 0; k < keys.count; k++)
        if (!keys.items[k].needs_batch)
            runs += add_new_key(worker, keys.items[k]);
    if (jt_copy_send(worker->copy, db, err) < 0 || jt_derive_send(worker->deriver, db, err) < 0)
        return -1;
    return runs;
}

static int store_keys(struct worker *worker, struct keys keys, struct jt_error *err)
{
    if (jt_db_begin(worker->db, err) < 0)
        return -1;
    /* If another source stored a key first, or one cannot be derived, all of them go through the batch. */
    int runs = jt_db_end(worker->db, store_new_keys(worker, keys, err), err);
    if (runs < 0 && err->errnum != EEXIST && err->errnum != EAGAIN && err->errnum != ERANGE)
        return -1;
    jt_auto(jt_batch) batch = { 0 };
    for (const struct key *key = keys.items; key < keys.items + keys.count; key++)
        if (key->needs_batch || runs < 0)
            for (const struct jt_sched_record *record = key->first; record < key->end; record++)
                jt_batch_add_sched_record(&batch, record);
    if (jt_batch_commit(&batch, worker->db, err) < 0)
        return -1;
    worker->new_runs += jt_max(runs, 0) + batch.stored.new_runs;
    worker->updated_runs += batch.stored.updated_runs;
    return 0;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct keys keys = sort_into_keys(worker);
    worker->failed = keys.count && store_keys(worker, keys, &worker->err) < 0;
    free(keys.items);
    jt_sched_records_free(&worker->batch);
    return NULL;
}

static void *roll_up(void *argument)
{
    struct rollup_thread *rollup = argument;
    struct jt_error tried_again_at_the_end;
    jt_derive_roll_up(rollup->db, &tried_again_at_the_end);
    rollup->busy = false;
    return NULL;
}

/* Without a connection for this, the workers' commits update the rollups. */
static void roll_up_if_due(struct rollup_thread *rollup, const struct jt_settings *settings)
{
    if (rollup->records < ROLL_UP_AFTER || rollup->busy)
        return;
    g_clear_pointer(&rollup->thread, g_thread_join);
    rollup->records = 0;
    struct jt_error ignored;
    if (!rollup->db)
        rollup->db = jt_db_open(settings, JT_PRIVATE_EXISTING, &ignored);
    if (!rollup->db)
        return;
    rollup->busy = true;
    rollup->thread = g_thread_try_new("rollup", roll_up, rollup, NULL);
}

struct jt_loader *jt_loader_new(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_loader *loader = jt_alloc(1, sizeof *loader);
    *loader = (struct jt_loader){ .db = db, .settings = settings };
    for (unsigned i = 0; i < JT_SHARDS; i++)
        loader->workers[i] = (struct worker){ .shard = i, .deriver = jt_deriver_new(settings) };
    return loader;
}

static void wait_for(struct jt_loader *loader, struct worker *worker)
{
    g_clear_pointer(&worker->thread, g_thread_join);
    if (worker->failed && !loader->failure)
        loader->failure = &worker->err;
}

static void hand_over(struct jt_loader *loader, struct worker *worker, bool last)
{
    wait_for(loader, worker);
    if (loader->failure)
        return;
    if (!last && !worker->tried_to_connect)
        worker->own_db = jt_db_open(loader->settings, JT_PRIVATE_EXISTING, &worker->err);
    worker->tried_to_connect = true;
    loader->rollup.records += worker->filling.count;
    if (!last)
        roll_up_if_due(&loader->rollup, loader->settings);
    worker->db = worker->own_db ? worker->own_db : loader->db;
    worker->batch = worker->filling;
    worker->last = last;
    worker->filling = (struct jt_sched_records){ 0 };
    worker->bytes = 0;
    if (worker->own_db)
        worker->thread = g_thread_try_new("worker", work, worker, NULL);
    if (!worker->thread)
        work(worker);
}

static int report(const struct jt_loader *loader, struct jt_error *err)
{
    if (!loader->failure)
        return 0;
    *err = *loader->failure;
    return -1;
}

int jt_loader_add(struct jt_loader *loader, struct jt_sched_record *record, struct jt_error *err)
{
    struct worker *worker = &loader->workers[jt_shard_of(record->raw_id)];
    worker->bytes += jt_sched_record_size(record);
    move_to(&worker->filling, record);
    if (worker->bytes >= BATCH_BYTES)
        hand_over(loader, worker, false);
    return report(loader, err);
}

bool jt_loader_has_failed(const struct jt_loader *loader)
{
    return loader->failure;
}

int jt_loader_finish(struct jt_loader *loader, struct jt_import_counts *counts, struct jt_error *err)
{
    for (size_t i = 0; i < JT_SHARDS; i++)
        hand_over(loader, &loader->workers[i], true);
    for (struct worker *worker = loader->workers; worker < loader->workers + JT_SHARDS; worker++) {
        wait_for(loader, worker);
        counts->new_runs += worker->new_runs;
        counts->updated += worker->updated_runs;
        jt_sched_records_free(&worker->filling);
        jt_sched_records_free(&worker->held);
        jt_deriver_free(worker->deriver);
        jt_copy_close(worker->copy);
        jt_db_close(worker->own_db);
    }
    g_clear_pointer(&loader->rollup.thread, g_thread_join);
    jt_db_close(loader->rollup.db);
    int result = report(loader, err);
    free(loader);
    return result;
}
