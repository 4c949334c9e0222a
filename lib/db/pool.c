#include "lib/db/pool.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "lib/base/memory.h"

struct jt_db_pool {
    const struct jt_settings *settings;
    struct jt_pool_terms terms;
    /* An item for each connection that may be taken. Open ones come first, so that few are opened. The pool's own
     * address stands for one that is not open, since the queue cannot hold NULL. */
    GAsyncQueue *available;
};

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings, struct jt_pool_terms terms)
{
    struct jt_db_pool *pool = jt_alloc(1, sizeof *pool);
    *pool = (struct jt_db_pool){ settings, terms, g_async_queue_new() };
    for (unsigned i = 0; i < terms.size; i++)
        jt_db_pool_give(pool, NULL);
    return pool;
}

void jt_db_pool_free(struct jt_db_pool *pool)
{
    while (g_async_queue_length(pool->available) > 0) {
        void *item = g_async_queue_pop(pool->available);
        if (item != pool)
            jt_db_close(item);
    }
    g_async_queue_unref(pool->available);
    free(pool);
}

static struct jt_db *open_one(const struct jt_db_pool *pool, struct jt_error *err)
{
    struct jt_db *db = jt_db_open(pool->settings, JT_PRIVATE_EXISTING, err);
    if (db && pool->terms.statement_ms && jt_db_limit_time(db, pool->terms.statement_ms, err) < 0) {
        jt_db_close(db);
        return NULL;
    }
    if (db && pool->terms.keeps_plans)
        jt_db_keep_plans(db);
    return db;
}

struct jt_db *jt_db_pool_take(struct jt_db_pool *pool, struct jt_error *err)
{
    guint64 wait_us = (guint64)pool->terms.wait_ms * 1000;
    void *item = wait_us ? g_async_queue_timeout_pop(pool->available, wait_us) : g_async_queue_pop(pool->available);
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
    if (db)
        g_async_queue_push_front(pool->available, db);
    else
        g_async_queue_push(pool->available, pool);
}
