#include "lib/db/pool.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "lib/base/memory.h"

struct jt_db_pool {
    const struct jt_settings *settings;
    struct jt_pool_terms terms;
    GMutex mutex;
    /* An item for each connection that may be taken. Open ones come first, so that few are opened. The pool's own
     * address stands for one that is not open, since a GAsyncQueue cannot hold NULL. */
    GQueue available;
    /* A GAsyncQueue for each waiting thread. With one queue for all, new threads would overtake those that wait,
     * which doubles the 99th percentile of a busy server. */
    GQueue waiting;
};

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings, struct jt_pool_terms terms)
{
    struct jt_db_pool *pool = jt_alloc(1, sizeof *pool);
    *pool = (struct jt_db_pool){ settings, terms };
    for (unsigned i = 0; i < terms.size; i++)
        jt_db_pool_give(pool, NULL);
    return pool;
}

void jt_db_pool_free(struct jt_db_pool *pool)
{
    while (pool->available.length) {
        void *item = g_queue_pop_head(&pool->available);
        if (item != pool)
            jt_db_close(item);
    }
    free(pool);
}

/* NULL if the wait is too long. */
static void *take_item(struct jt_db_pool *pool)
{
    g_autoptr(GAsyncQueue) inbox = g_async_queue_new();
    g_mutex_lock(&pool->mutex);
    void *item = g_queue_pop_head(&pool->available);
    if (!item)
        g_queue_push_tail(&pool->waiting, inbox);
    g_mutex_unlock(&pool->mutex);
    if (item)
        return item;
    guint64 wait_us = (guint64)pool->terms.wait_ms * 1000;
    item = wait_us ? g_async_queue_timeout_pop(inbox, wait_us) : g_async_queue_pop(inbox);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&pool->mutex);
    g_queue_remove(&pool->waiting, inbox);
    return item ? item : g_async_queue_try_pop(inbox);
}

static struct jt_db *open_one(const struct jt_db_pool *pool, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(pool->settings, JT_PRIVATE_EXISTING, err);
    if (!db)
        return NULL;
    if (pool->terms.statement_ms && jt_db_limit_time(db, pool->terms.statement_ms, err) < 0)
        return NULL;
    if (pool->terms.is_serial && jt_db_script(db, "SET max_parallel_workers_per_gather = 0", err) < 0)
        return NULL;
    if (pool->terms.keeps_plans)
        jt_db_keep_plans(db);
    return g_steal_pointer(&db);
}

struct jt_db *jt_db_pool_take(struct jt_db_pool *pool, struct jt_error *err)
{
    void *item = take_item(pool);
    if (!item) {
        jt_fail(err, EBUSY, "all %u connections to the database are busy", pool->terms.size);
        return NULL;
    }
    if (item != pool && jt_db_is_usable(item))
        return item;
    if (item != pool)
        jt_db_close(item);
    struct jt_db *db = open_one(pool, err);
    if (!db)
        jt_db_pool_give(pool, NULL);
    return db;
}

void jt_db_pool_give(struct jt_db_pool *pool, struct jt_db *db)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&pool->mutex);
    if (pool->waiting.length)
        g_async_queue_push(g_queue_pop_head(&pool->waiting), db ? (void *)db : pool);
    else if (db)
        g_queue_push_head(&pool->available, db);
    else
        g_queue_push_tail(&pool->available, pool);
}
