#include "ingest/import/loader.h"

#include <errno.h>
#include <stdlib.h>

#include "ingest/derive/deriver.h"
#include "ingest/derive/shards.h"
#include "ingest/derive/upkeep.h"
#include "ingest/import/counts.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/open.h"

extern const char jt_sql_drop_settled_conflicts[];

enum { BATCH_BYTES = 1 << 20, HELD_BYTES_MAX = 2 << 20 };

struct worker {
    struct jt_sched_records filling; /* the next batch */
    size_t bytes;
    bool tried_to_connect;
    GThread *thread;
    /* While there is a thread, only that uses the rest. */
    unsigned shard;
    struct jt_db *own_db, *db;
    struct jt_deriver *deriver;
    struct jt_upkeep *upkeep;
    struct jt_sched_records batch, held; /* held are the keys that wait for a later batch */
    bool last, failed;
    struct jt_import_counts counts;
    struct jt_error err;
};

struct jt_loader {
    struct jt_db *db;
    const struct jt_settings *settings;
    struct worker workers[JT_SHARDS];
    struct jt_upkeep *upkeep;
    const struct jt_error *failure;
    /* The imports of the latest array task or component that came with its raw id, and without; 0 if it is stored.
     */
    int64_t task_imports[2];
};

static void move_to(struct jt_sched_records *list, struct jt_sched_record *record)
{
    *jt_sched_records_push(list) = *record;
    jt_fields_init(jt_sched_record_fields, record);
}

/* A key that has only open runs waits for a later batch, because their ends are likely to follow. */
static bool may_wait(const struct jt_sched_record *records, size_t count, size_t *held_bytes)
{
    size_t bytes = *held_bytes;
    for (size_t i = 0; i < count; i++) {
        if (jt_known(records[i].ended_at))
            return false;
        bytes += jt_sched_record_size(&records[i]);
    }
    if (bytes > HELD_BYTES_MAX)
        return false;
    *held_bytes = bytes;
    return true;
}

/* Divides the worker's batch, and what it has held back, between `now` and what it holds back again. */
static void choose_records(struct worker *worker, struct jt_sched_records *now)
{
    struct jt_sched_records *all = &worker->batch;
    for (size_t i = 0; i < worker->held.count; i++)
        move_to(all, &worker->held.items[i]);
    jt_sched_records_free(&worker->held);
    jt_sched_records_sort(all);
    size_t held_bytes = 0;
    for (size_t first = 0, end = 0; first < all->count; first = end) {
        while (end < all->count && jt_sched_record_by_key(&all->items[first], &all->items[end]) == 0)
            end++;
        bool waits = !worker->last && may_wait(&all->items[first], end - first, &held_bytes);
        for (size_t i = first; i < end; i++)
            move_to(waits ? &worker->held : now, &all->items[i]);
    }
    jt_sched_records_free(all);
}

static int derive_stored(void *deriver, struct jt_job_keys *keys, struct jt_db *db, struct jt_error *err)
{
    return jt_derive_keys(deriver, keys, JT_CAUSE_STORED, db, err);
}

static int store(struct worker *worker, struct jt_batch *batch, struct jt_error *err)
{
    struct jt_db *db = worker->db;
    if (jt_db_begin(db, err) < 0 || jt_derive_lock_shard(db, worker->shard, err) < 0)
        return jt_db_end(db, -1, err);
    if (jt_db_end(db, jt_batch_write(batch, db, err), err) == 0)
        return 0;
    if (err->errnum != EAGAIN && !jt_is_due_to_facts(err))
        return -1;
    /* The queue singles out a key that cannot be derived. */
    batch->derive = NULL;
    return jt_batch_commit(batch, db, err);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    jt_auto(jt_batch) batch = { .derive = derive_stored, .context = worker->deriver };
    choose_records(worker, &batch.sched_records);
    worker->failed = batch.sched_records.count && store(worker, &batch, &worker->err) < 0;
    jt_import_count_stored(&worker->counts, &batch.stored);
    jt_upkeep_report(worker->upkeep, batch.stored.new_runs + batch.stored.updated_runs);
    return NULL;
}

struct jt_loader *jt_loader_new(struct jt_db *db, const struct jt_settings *settings)
{
    struct jt_loader *loader = jt_alloc(1, sizeof *loader);
    *loader = (struct jt_loader){ .db = db, .settings = settings, .upkeep = jt_upkeep_begin(settings) };
    for (unsigned i = 0; i < JT_SHARDS; i++)
        loader->workers[i] =
            (struct worker){ .shard = i, .deriver = jt_deriver_new(settings), .upkeep = loader->upkeep };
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

/* A task has another shard with its raw id than without. The two are matched only if one is stored first. */
static void wait_for_other_form(struct jt_loader *loader, const struct jt_sched_record *record)
{
    if (!record->parent_id)
        return;
    bool lacks_raw_id = jt_text_equal(record->raw_id, record->job_id);
    int64_t *other = &loader->task_imports[!lacks_raw_id];
    if (*other && *other != record->import) {
        for (size_t i = 0; i < JT_SHARDS; i++)
            hand_over(loader, &loader->workers[i], false);
        for (size_t i = 0; i < JT_SHARDS; i++)
            wait_for(loader, &loader->workers[i]);
        *other = 0;
    }
    loader->task_imports[lacks_raw_id] = record->import;
}

int jt_loader_add(struct jt_loader *loader, struct jt_sched_record *record, struct jt_error *err)
{
    wait_for_other_form(loader, record);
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
        counts->new_runs += worker->counts.new_runs;
        counts->updated += worker->counts.updated;
        counts->finished += worker->counts.finished;
        counts->set_aside += worker->counts.set_aside;
        jt_sched_records_free(&worker->filling);
        jt_sched_records_free(&worker->held);
        jt_deriver_free(worker->deriver);
        jt_db_close(worker->own_db);
    }
    jt_upkeep_end(loader->upkeep, loader->db);
    int result = report(loader, err);
    if (result == 0)
        result = jt_db_do(loader->db, jt_sql_drop_settled_conflicts, JT_NO_PARAMS, err);
    free(loader);
    return result;
}
