/* pool.h: a few connections, shared by many threads. */
#pragma once

#include "lib/db/open.h"

struct jt_db_pool;

struct jt_pool_terms {
    unsigned size;
    int64_t wait_ms, statement_ms; /* 0 for no limit */
    bool keeps_plans;              /* see jt_db_keep_plans */
    bool is_serial;                /* a query gets no parallel workers, and so takes one processor at most */
};

struct jt_db_pool *jt_db_pool_new(const struct jt_settings *settings,
                                  struct jt_pool_terms terms); /* borrows them */
void jt_db_pool_free(struct jt_db_pool *pool);
/* Waits while all are in use; EBUSY if that takes too long. NULL on failure; otherwise give it back. */
struct jt_db *jt_db_pool_take(struct jt_db_pool *pool, struct jt_error *err);
/* NULL stands for one that the taker has closed. */
void jt_db_pool_give(struct jt_db_pool *pool, struct jt_db *db);
