#include "common/db/pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/memory.h"

enum { POOL_SIZE = 8 };

struct jt_db_pool {
    const struct jt_settings *settings;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    struct jt_db *idle[POOL_SIZE]; /* a stack; NULL stands for a connection not yet made */
    size_t idle_count;
};

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings)
{
    struct jt_db_pool *pool = jt_alloc(1, sizeof *pool);
    *pool = (struct jt_db_pool){ settings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                 .idle_count = POOL_SIZE };
    return pool;
}

void jt_db_pool_free(struct jt_db_pool *pool)
{
    for (size_t i = 0; i < pool->idle_count; i++)
        jt_db_close(pool->idle[i]);
    free(pool);
}

struct jt_db *jt_db_pool_take(struct jt_db_pool *pool, struct jt_error *err)
{
    pthread_mutex_lock(&pool->mutex);
    while (!pool->idle_count)
        pthread_cond_wait(&pool->returned, &pool->mutex);
    struct jt_db *db = pool->idle[--pool->idle_count];
    pthread_mutex_unlock(&pool->mutex);
    if (db && jt_db_is_usable(db))
        return db;
    jt_db_close(db);
    if (!(db = jt_db_open(pool->settings, JT_PRIVATE_EXISTING, err)))
        jt_db_pool_give(pool, NULL);
    return db;
}

void jt_db_pool_give(struct jt_db_pool *pool, struct jt_db *db)
{
    pthread_mutex_lock(&pool->mutex);
    pool->idle[pool->idle_count++] = db;
    pthread_cond_signal(&pool->returned);
    pthread_mutex_unlock(&pool->mutex);
}
