#include "ingest/derive/balance_cache.h"

#include "accounting/read/balances.h"
#include "lib/base/log.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

extern const char jt_sql_find_cache_work[], jt_sql_finish_gpu_backfill[], jt_sql_roll_up_ledger[],
    jt_sql_store_balances[];

enum {
    ENTRIES_AT_ONCE = 500000,
    CACHE_SHARE = 100,               /* the cache takes at most one part in this many of the time */
    CACHE_SAVED_MAX = 5 * JT_SECOND, /* unused time is saved up to this limit */
};

/* The id up to which every entry is committed, or -1. It waits for those who are posting. */
static int64_t last_final_entry(struct jt_db *db, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return -1;
    int64_t last = -1;
    if (jt_db_lock(db, JT_LOCK_LEDGER, true, err) > 0)
        last = jt_db_number(db, "SELECT coalesce(max(id), 0) FROM ledger", JT_NO_PARAMS, err);
    return jt_db_end(db, last < 0 ? -1 : 0, err) < 0 ? -1 : last;
}

/* Updates take turns. LOCK takes no snapshot, so each sees what the one before it did. Readers are not blocked. */
static int begin_update(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db,
                        "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK balance_state IN EXCLUSIVE MODE; "
                        "SET LOCAL work_mem = '128MB'",
                        err);
}

int jt_ledger_roll_up(struct jt_db *db, struct jt_error *err)
{
    const char *sql = "SELECT FROM balance_state WHERE rolled_up_to < (SELECT max(id) FROM ledger)";
    int64_t has_entries = jt_db_count(db, sql, JT_NO_PARAMS, err);
    if (has_entries <= 0)
        return (int)has_entries;
    int64_t last = last_final_entry(db, err);
    if (last < 0)
        return -1;
    int64_t batches = 1;
    while (batches > 0) {
        batches = -1;
        if (begin_update(db, err) == 0)
            batches = jt_db_count(db, jt_sql_roll_up_ledger,
                                  JT_PARAMS(JT_NUMBER_PARAM(last), JT_NUMBER_PARAM(ENTRIES_AT_ONCE)), err);
        batches = jt_db_end(db, (int)batches, err);
    }
    return (int)batches;
}

/* Without a shared grant, an account's balance depends on its own use alone, and needs no cache. */
static int store_balances(struct jt_db *db, enum jt_cache_effort effort, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    const char *window = JT_NUMBER_PARAM(CACHE_SAVED_MAX * CACHE_SHARE);
    json_auto_t *work = jt_db_row(db, jt_sql_find_cache_work, JT_PARAMS(window), err);
    if (!work)
        return -1;
    bool may_work = effort == JT_CACHE_ALWAYS || json_is_true(json_object_get(work, "has_time"));
    if (!may_work || !json_is_true(json_object_get(work, "lags")))
        return 0;
    bool shared = json_is_true(json_object_get(work, "shared"));
    json_auto_t *balances = shared ? jt_balances_compute(db, err) : json_array();
    if (!balances || jt_db_script(db, "DELETE FROM balance; DELETE FROM balance_change", err) < 0)
        return -1;
    if (jt_db_do_for(db, jt_sql_store_balances, balances, err) < 0)
        return -1;
    if (effort == JT_CACHE_ALWAYS)
        return 0;
    const char *sql = "UPDATE balance_state SET cache_again_at = "
                      "greatest(cache_again_at, now() - $1 * interval '1 ms') + $2 * interval '1 ms'";
    int64_t cost = (jt_monotonic_ms() - began) * CACHE_SHARE;
    return jt_db_do(db, sql, JT_PARAMS(window, JT_NUMBER_PARAM(cost)), err);
}

static int update(struct jt_db *db, enum jt_cache_effort effort, struct jt_error *err)
{
    if (jt_ledger_roll_up(db, err) < 0)
        return -1;
    if (begin_update(db, err) < 0 || jt_db_do(db, jt_sql_finish_gpu_backfill, JT_NO_PARAMS, err) < 0)
        return jt_db_end(db, -1, err);
    return jt_db_end(db, store_balances(db, effort, err), err);
}

void jt_balance_cache_update(struct jt_db *db, enum jt_cache_effort effort)
{
    struct jt_error err;
    if (update(db, effort, &err) == 0)
        return;
    jt_wrap(&err, "cannot update the cache of balances");
    jt_hint(&err, "Balances are still right, but may be slower.");
    jt_log_error(&err);
}
