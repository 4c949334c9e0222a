#include "ingest/derive/isolated.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>

#include "ingest/derive/shards.h"
#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/db/open.h"
#include "lib/db/sums.h"

extern const char jt_sql_take_isolated[], jt_sql_finish_isolated[];

#define KEY_IS "(cluster, raw_id, owner) = ($1, $2, $3)"
#define KEY_OF(taken) jt_row_text(taken, "cluster"), jt_row_text(taken, "raw_id"), jt_row_text(taken, "owner")
#define RETRY_PAUSE (2 * JT_SECOND)

/* What one key leaves for the next. */
struct rotation {
    const struct jt_settings *settings;
    const char *only_owner;
    bool is_service; /* a command cannot wait for a key to rest */
    char *last_owner;
    _Atomic int64_t refresh_ms;
};

static void rotation_free(struct rotation *rotation)
{
    free(rotation->last_owner);
}

static enum jt_wanted wanted_in(int64_t attempt)
{
    if (attempt < JT_ATTEMPT_EVENTS)
        return JT_WANTS_ALL;
    return attempt == JT_ATTEMPT_EVENTS ? JT_WANTS_EVENTS : JT_WANTS_ONE;
}

/* `taken` is the row of take_isolated.sql, here and below. */
static int derive_taken(const struct jt_settings *settings, const json_t *taken, struct jt_job_keys *key,
                        struct jt_db *db, struct jt_error *err)
{
    int64_t attempt = jt_row_number(taken, "attempts");
    if (attempt > JT_ATTEMPT_BARE)
        return jt_fail(err, EINVAL, "the process that derived it died, even without its samples");
    /* A deriver keeps the room that it needed for its rows, so a large job gets one of its own. */
    g_autoptr(jt_deriver) deriver = jt_deriver_new(settings);
    if (jt_job_keys_read(key, db, err) < 0 ||
        jt_derive_alone(deriver, key->items, wanted_in(attempt), JT_DIED_DERIVING, db, err) < 0)
        return -1;
    return jt_db_do(db, jt_sql_finish_isolated, JT_PARAMS(KEY_OF(taken), jt_row_text(taken, "version")), err);
}

static int derive_or_postpone_taken(const struct jt_settings *settings, const json_t *taken, struct jt_db *db,
                                    struct jt_error *err)
{
    jt_auto(jt_job_keys) key = { 0 };
    jt_job_keys_add(&key, KEY_OF(taken));
    if (jt_derive_share_shards(db, err) < 0)
        return -1;
    /* While the row has attempts, no batch takes the key. A command may have removed it before the lock came. */
    int64_t rows =
        jt_db_count(db, "SELECT FROM unsettled WHERE attempts > 1 AND " KEY_IS, JT_PARAMS(KEY_OF(taken)), err);
    if (rows <= 0)
        return (int)rows;
    if (jt_db_script(db, "SAVEPOINT attempt", err) < 0)
        return -1;
    if (derive_taken(settings, taken, &key, db, err) == 0)
        return jt_db_script(db, "RELEASE attempt", err);
    if (!jt_is_due_to_facts(err) || jt_db_script(db, "ROLLBACK TO attempt; RELEASE attempt", err) < 0)
        return -1;
    return jt_derive_postpone(key.items, db, err);
}

static int attempt_taken(const struct jt_settings *settings, const json_t *taken, struct jt_db *db,
                         struct jt_error *err)
{
    if (jt_db_in_transaction(db))
        return derive_or_postpone_taken(settings, taken, db, err);
    if (jt_db_begin(db, err) == 0 && jt_db_end(db, derive_or_postpone_taken(settings, taken, db, err), err) == 0)
        return 0;
    /* The process has not died, so a full disk or the like must not count against the job. */
    struct jt_error only_if_it_can;
    jt_db_do(db, "UPDATE unsettled SET attempts = attempts - 1, due_at = now() WHERE attempts > 1 AND " KEY_IS,
             JT_PARAMS(KEY_OF(taken)), &only_if_it_can);
    return -1;
}

/* Returns 1 if there was a key. After a failure the connection must be closed, since it may hold a lock. */
static int derive_next(struct rotation *rotation, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *taken = jt_db_row(
        db, jt_sql_take_isolated,
        JT_PARAMS(rotation->last_owner, rotation->only_owner, rotation->is_service ? "true" : "false"), err);
    if (!taken || json_is_null(taken))
        return taken ? 0 : -1;
    free(rotation->last_owner);
    rotation->last_owner = jt_strdup(jt_row_text(taken, "owner"));
    int64_t began = jt_monotonic_ms();
    if (attempt_taken(rotation->settings, taken, db, err) < 0)
        return -1;
    malloc_trim(0); /* or this thread's heap would stay as large as the largest job */
    if (json_is_true(json_object_get(taken, "refresh")))
        rotation->refresh_ms += jt_monotonic_ms() - began;
    const char *lock = JT_NUMBER_PARAM(json_integer_value(json_object_get(taken, "lock")));
    return jt_db_do(db, "SELECT pg_advisory_unlock(" JT_JOB_LOCK_SPACE ", $1)", JT_PARAMS(lock), err) < 0 ? -1 : 1;
}

int jt_isolated_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner,
                           struct jt_error *err)
{
    jt_auto(rotation) rotation = { settings, owner };
    int result = 1;
    while (result > 0)
        result = derive_next(&rotation, db, err);
    return result;
}

struct jt_isolated_worker {
    struct rotation rotation;
    GThread *thread; /* the latest; it ends when no key is left */
    atomic_bool working, stopping;
    /* The thread has these while it works. */
    struct jt_db *db;
    struct jt_complaint trouble;
    int64_t retry_at; /* by the monotonic clock */
};

static void *work(void *context)
{
    struct jt_isolated_worker *worker = context;
    struct jt_error err;
    if (worker->db && !jt_db_is_usable(worker->db))
        g_clear_pointer(&worker->db, jt_db_close);
    if (!worker->db)
        worker->db = jt_db_open(worker->rotation.settings, JT_PRIVATE_RUNNING, &err);
    int result = worker->db ? 1 : -1;
    while (result > 0 && !worker->stopping) {
        result = derive_next(&worker->rotation, worker->db, &err);
        /* A self run may have very many days, and the service's own thread must not have to add them up. */
        if (result > 0 && *worker->rotation.last_owner && jt_rollup_fold(worker->db, jt_all_rollups, &err) < 0)
            result = -1;
    }
    if (result < 0) {
        jt_wrap(&err, "cannot derive large jobs");
        jt_complain(&worker->trouble, &err);
        g_clear_pointer(&worker->db, jt_db_close);
        worker->retry_at = jt_monotonic_ms() + RETRY_PAUSE;
    } else {
        jt_complaint_over(&worker->trouble, "large jobs are derived again");
    }
    worker->working = false;
    return NULL;
}

struct jt_isolated_worker *jt_isolated_worker_new(const struct jt_settings *settings)
{
    struct jt_isolated_worker *worker = jt_alloc(1, sizeof *worker);
    worker->rotation.settings = settings;
    worker->rotation.is_service = true;
    return worker;
}

void jt_isolated_worker_free(struct jt_isolated_worker *worker)
{
    if (!worker)
        return;
    worker->stopping = true;
    g_clear_pointer(&worker->thread, g_thread_join);
    jt_db_close(worker->db);
    rotation_free(&worker->rotation);
    free(worker);
}

void jt_isolated_worker_wake(struct jt_isolated_worker *worker)
{
    if (worker->working || jt_monotonic_ms() < worker->retry_at)
        return;
    g_clear_pointer(&worker->thread, g_thread_join);
    worker->working = true;
    worker->thread = g_thread_new("isolated", work, worker);
}

int64_t jt_isolated_worker_refresh_ms(struct jt_isolated_worker *worker)
{
    return atomic_exchange(&worker->rotation.refresh_ms, 0);
}
