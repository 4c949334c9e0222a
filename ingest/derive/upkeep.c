#include "ingest/derive/upkeep.h"

#include <stdlib.h>

#include "ingest/derive/shards.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"
#include "lib/db/sums.h"

extern const char jt_sql_forget_sums[];

enum {
    LONG_WRITE = 50000,     /* job keys */
    ROLL_UP_AFTER = 400000, /* job keys; reports add what the rollups lack, so this limits their work */
    SUSPEND_SHARE = 10,     /* a write of one part in this many of the stored runs suspends the readers' indexes */
};

struct jt_upkeep {
    const struct jt_settings *settings;
    GThread *thread;
    GMutex mutex;
    GCond changed;
    int64_t expected, written;
    bool ended;
};

/* Returns 1 if the indexes are suspended now. The shared lock tells jt_tidy that somebody is still writing. */
static int suspend_indexes(struct jt_db *db, struct jt_error *err)
{
    const char *sql = "SELECT FROM pg_advisory_lock_shared(" JT_LOCK_SPACE ", $1) WHERE suspend_indexes()";
    if (jt_db_begin(db, err) < 0 || jt_derive_pause(db, err) < 0)
        return jt_db_end(db, -1, err);
    return jt_db_end(db, (int)jt_db_count(db, sql, JT_PARAMS(JT_NUMBER_PARAM(JT_LOCK_INDEXES)), err), err);
}

static void roll_up(struct jt_db *db, struct jt_error *err)
{
    if (jt_rollup_fold(db, jt_all_rollups, err) == 0)
        jt_ledger_roll_up(db, err);
}

/* Waits until the write has ended or has come that far, and then copies its state. */
static void await(struct jt_upkeep *upkeep, int64_t written, struct jt_upkeep *state)
{
    g_mutex_lock(&upkeep->mutex);
    while (!upkeep->ended && upkeep->written < written)
        g_cond_wait(&upkeep->changed, &upkeep->mutex);
    state->expected = upkeep->expected;
    state->written = upkeep->written;
    state->ended = upkeep->ended;
    g_mutex_unlock(&upkeep->mutex);
}

static void follow(struct jt_upkeep *upkeep, struct jt_db *db, struct jt_error *err)
{
    const char *sql = "SELECT greatest(reltuples, 0)::bigint FROM pg_class WHERE oid = 'run'::regclass";
    int64_t stored = jt_db_number(db, sql, JT_NO_PARAMS, err);
    int64_t rolled_up = 0;
    bool suspended = false;
    struct jt_upkeep state = { 0 };
    for (await(upkeep, 0, &state); !state.ended; await(upkeep, state.written + LONG_WRITE, &state)) {
        if (!suspended && jt_max(state.expected, state.written) > stored / SUSPEND_SHARE)
            suspended = suspend_indexes(db, err) > 0;
        if (state.written - rolled_up >= ROLL_UP_AFTER) {
            rolled_up = state.written;
            roll_up(db, err);
        }
    }
    roll_up(db, err);
    /* Closing the connection would not wait until the lock is free. */
    jt_db_script(db, "SELECT pg_advisory_unlock_all()", err);
}

/* The schema is not checked, because the writer's connection has done that, or is upgrading it. */
static void *keep_up(void *argument)
{
    struct jt_upkeep *upkeep = argument;
    struct jt_error ignored;
    struct jt_db *db = jt_db_reach(upkeep->settings, JT_PRIVATE_EXISTING, &ignored);
    if (db && jt_schema_declare(db, &ignored) == 0)
        follow(upkeep, db, &ignored);
    jt_db_close(db);
    return NULL;
}

struct jt_upkeep *jt_upkeep_begin(const struct jt_settings *settings)
{
    struct jt_upkeep *upkeep = jt_alloc(1, sizeof *upkeep);
    upkeep->settings = settings;
    g_mutex_init(&upkeep->mutex);
    g_cond_init(&upkeep->changed);
    return upkeep;
}

static void advance(struct jt_upkeep *upkeep, int64_t expected, int64_t written, bool ended)
{
    g_mutex_lock(&upkeep->mutex);
    upkeep->expected += expected;
    upkeep->written += written;
    upkeep->ended = ended;
    if (!upkeep->thread && jt_max(upkeep->expected, upkeep->written) >= LONG_WRITE)
        upkeep->thread = g_thread_try_new("upkeep", keep_up, upkeep, NULL);
    g_cond_signal(&upkeep->changed);
    g_mutex_unlock(&upkeep->mutex);
}

void jt_upkeep_expect(struct jt_upkeep *upkeep, int64_t keys)
{
    advance(upkeep, keys, 0, false);
}

void jt_upkeep_report(struct jt_upkeep *upkeep, int64_t keys_written)
{
    advance(upkeep, 0, keys_written, false);
}

/* Until a table is vacuumed, an index-only scan reads the table too. Only the owner may do this. For other writers,
 * autovacuum does it a little later. */
static void vacuum(struct jt_db *db)
{
    struct jt_error ignored;
    if (jt_schema_check_owner(db, "vacuum", &ignored) == 0)
        jt_db_script(db, "VACUUM (ANALYZE) job, run, run_finding, run_day, unsettled", &ignored);
}

void jt_upkeep_end(struct jt_upkeep *upkeep, struct jt_db *db)
{
    advance(upkeep, 0, 0, true);
    if (upkeep->thread) {
        vacuum(db);
        g_thread_join(upkeep->thread);
    }
    g_cond_clear(&upkeep->changed);
    g_mutex_clear(&upkeep->mutex);
    free(upkeep);
}

/* A table of 2 MB, or about 13,000 jobs, is read in a few milliseconds. */
static int restore_indexes(struct jt_db *db, struct jt_error *err)
{
    const char *due = "SELECT FROM suspended_index WHERE pg_relation_size('job') > 2 << 20 "
                      "AND pg_try_advisory_xact_lock(" JT_LOCK_SPACE ", $1) LIMIT 1";
    int64_t more = jt_db_count(db, due, JT_PARAMS(JT_NUMBER_PARAM(JT_LOCK_INDEXES)), err);
    while (more > 0)
        more = jt_db_count(db, "SELECT WHERE restore_index()", JT_NO_PARAMS, err);
    return (int)more;
}

int jt_forget_sums(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db, jt_sql_forget_sums, err);
}

int jt_tidy(struct jt_db *db, enum jt_cache_effort effort, struct jt_error *err)
{
    if (jt_rollup_fold(db, jt_all_rollups, err) < 0 || restore_indexes(db, err) < 0)
        return -1;
    jt_balance_cache_update(db, effort);
    return 0;
}
