#include "lib/db/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/db/turns.h"

struct jt_db_pool {
    const struct jt_settings *settings;
    struct jt_pool_terms terms;
    GMutex mutex;
    struct jt_turns turns;
    GQueue idle; /* the last given is the first taken, so that few are opened */
};

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings, struct jt_pool_terms terms)
{
    struct jt_db_pool *pool = jt_alloc(1, sizeof *pool);
    *pool = (struct jt_db_pool){ settings, terms, .turns.free = terms.size };
    return pool;
}

void jt_db_pool_free(struct jt_db_pool *pool)
{
    while (pool->idle.length)
        jt_db_close(g_queue_pop_head(&pool->idle));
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
    g_mutex_lock(&pool->mutex);
    bool turn =
        jt_turns_take(&pool->turns, &pool->mutex, pool->terms.wait_ms ? pool->terms.wait_ms : 1000 * JT_DAY);
    struct jt_db *db = turn ? g_queue_pop_head(&pool->idle) : NULL;
    g_mutex_unlock(&pool->mutex);
    if (!turn) {
        jt_fail(err, EBUSY, "all %u connections to the database are busy", pool->terms.size);
        return NULL;
    }
    if (db && jt_db_is_usable(db))
        return db;
    jt_db_close(db);
    if (!(db = open_one(pool, err)))
        jt_db_pool_give(pool, NULL);
    return db;
}

void jt_db_pool_give(struct jt_db_pool *pool, struct jt_db *db)
{
    g_mutex_lock(&pool->mutex);
    if (db)
        g_queue_push_head(&pool->idle, db);
    jt_turns_give(&pool->turns);
    g_mutex_unlock(&pool->mutex);
}
