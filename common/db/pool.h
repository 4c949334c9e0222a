/* pool.h: a few connections, shared by many threads. */
#pragma once

#include "common/db/open.h"

struct jt_db_pool;

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings); /* borrows them */
void jt_db_pool_free(struct jt_db_pool *pool);
/* Waits while all are in use. NULL on failure; otherwise give it back. */
struct jt_db *jt_db_pool_take(struct jt_db_pool *pool, struct jt_error *err);
void jt_db_pool_give(struct jt_db_pool *pool, struct jt_db *db);
