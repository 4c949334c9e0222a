#include "ingest/derive/queue.h"

#include <stdlib.h>

#include "ingest/derive/balance_cache.h"
#include "ingest/derive/deriver.h"
#include "ingest/derive/workers.h"
#include "ingest/derive/writer.h"
#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/sums.h"

extern const char jt_sql_claim_unsettled[], jt_sql_claim_refresh[], jt_sql_claim_history[], jt_sql_find_due[],
    jt_sql_reopen_runs[], jt_sql_postpone_key[];

/* Refreshing running jobs takes at most one part in this many of the time. Unused time is saved up to a limit. */
#define REFRESH_SHARE 48
#define REFRESH_SAVED_MAX (3 * JT_SECOND)
/* During a backlog, deriving takes at most one part in this many of the time. A job's records then come host by
 * host, and it would be derived again for each. */
#define BEHIND_SHARE 20
/* Reports add the changes that the rollups lack, so this only limits how many of those there are. */
#define TIDY_INTERVAL (30 * JT_SECOND)

struct jt_queue {
    struct jt_deriver *deriver;
    int64_t refresh_from, behind_from, tidy_from; /* by the monotonic clock */
};

/* A statement that takes keys from the queue. */
struct claim {
    const char *sql;
    struct jt_params params;
    enum jt_derive_cause cause;
};
static const struct claim history = { jt_sql_claim_history, .cause = JT_CAUSE_RULES };

struct jt_queue *jt_queue_new(const struct jt_settings *settings)
{
    struct jt_queue *queue = jt_alloc(1, sizeof *queue);
    queue->deriver = jt_deriver_new(settings);
    return queue;
}

void jt_queue_free(struct jt_queue *queue)
{
    if (!queue)
        return;
    jt_deriver_free(queue->deriver);
    free(queue);
}

static int postpone(struct jt_db *db, const struct jt_job_key *key, struct jt_error *err)
{
    g_autofree char *failure = jt_text_utf8(err->text);
    jt_wrap(err, "cannot work out job %s on %s", key->raw_id, key->cluster);
    jt_hint(err, "Its records are kept, and tried again every hour. Other jobs go on.");
    jt_log_error(err);
    return jt_db_do(db, jt_sql_postpone_key, JT_PARAMS(key->cluster, key->raw_id, key->owner, failure), err);
}

/* A key that cannot be derived must not hold up the others, so a batch that fails is tried again key by key. */
static int derive_or_postpone(struct jt_deriver *deriver, struct jt_job_keys *keys, enum jt_derive_cause cause,
                              struct jt_db *db, struct jt_error *err)
{
    if (jt_db_script(db, "SAVEPOINT attempt", err) < 0)
        return -1;
    if (jt_job_keys_read(keys, db, err) == 0 && jt_derive_keys(deriver, keys, cause, db, err) == 0)
        return jt_db_script(db, "RELEASE attempt", err);
    if (!jt_is_due_to_facts(err) || jt_db_script(db, "ROLLBACK TO attempt; RELEASE attempt", err) < 0)
        return -1;
    if (keys->count == 1)
        return postpone(db, keys->items, err);
    for (size_t k = 0; k < keys->count; k++) {
        jt_auto(jt_job_keys) one = { 0 };
        jt_job_keys_add(&one, keys->items[k].cluster, keys->items[k].raw_id, keys->items[k].owner);
        if (derive_or_postpone(deriver, &one, cause, db, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns how many keys the claim took. */
static int derive_claimed(struct jt_deriver *deriver, const struct claim *claim, struct jt_db *db,
                          struct jt_error *err)
{
    static const struct jt_field fields[] = {
        JT_FIELD(jt_job_key, cluster, TEXT),
        JT_FIELD(jt_job_key, raw_id, TEXT),
        JT_FIELD(jt_job_key, owner, TEXT),
        { 0 },
    };
    jt_auto(jt_job_keys) keys = { 0 };
    g_autoptr(jt_result) result = jt_db_query(db, claim->sql, claim->params);
    const struct jt_piece *pieces = JT_PIECES(fields);
    struct jt_job_key key = { .pending = true };
    while (jt_result_next(result, pieces, &key))
        *JT_PUSH(keys.items, keys.count) = key;
    if (jt_result_end(result, err) < 0)
        return -1;
    if (keys.count && derive_or_postpone(deriver, &keys, claim->cause, db, err) < 0)
        return -1;
    return (int)keys.count;
}

static int derive_batch(struct jt_deriver *deriver, const struct claim *claim, struct jt_db *db,
                        struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0 || jt_derive_share_shards(db, err) < 0)
        return jt_db_end(db, -1, err);
    return jt_db_end(db, derive_claimed(deriver, claim, db, err), err);
}

/* Refreshes some running jobs, and charges the time to their share. */
static int refresh(struct jt_queue *queue, struct jt_db *db, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    if (began < queue->refresh_from)
        return 0;
    int count = derive_batch(queue->deriver, &(struct claim){ jt_sql_claim_refresh }, db, err);
    int64_t earliest = jt_max(queue->refresh_from, began - REFRESH_SAVED_MAX * REFRESH_SHARE);
    queue->refresh_from = earliest + (jt_monotonic_ms() - began) * REFRESH_SHARE;
    return count;
}

/* `waiting` is the row of find_due.sql. Returns how many keys it derived. */
static int derive_in_background(struct jt_queue *queue, const json_t *waiting, struct jt_db *db,
                                struct jt_error *err)
{
    if (jt_monotonic_ms() >= queue->tidy_from) {
        queue->tidy_from = jt_monotonic_ms() + TIDY_INTERVAL;
        jt_balance_cache_update(db, JT_CACHE_WITHIN_SHARE);
        if (jt_writer_tidy(db, err) < 0)
            return -1;
    }
    int refreshed = json_is_true(json_object_get(waiting, "refresh")) ? refresh(queue, db, err) : 0;
    if (refreshed < 0 || !json_is_true(json_object_get(waiting, "history")))
        return refreshed;
    int count = derive_batch(queue->deriver, &history, db, err);
    return count < 0 ? -1 : refreshed + count;
}

int jt_derive_due(struct jt_queue *queue, struct jt_db *db, bool behind, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    if (behind && began < queue->behind_from)
        return 0;
    json_auto_t *waiting = jt_db_row(db, jt_sql_find_due, JT_NO_PARAMS, err);
    if (!waiting)
        return -1;
    const struct claim due = { jt_sql_claim_unsettled, JT_PARAMS("false", NULL) };
    int count = json_is_true(json_object_get(waiting, "due")) ? derive_batch(queue->deriver, &due, db, err) : 0;
    int64_t now = jt_monotonic_ms();
    queue->behind_from = now + (now - began) * BEHIND_SHARE;
    if (count < 0 || behind)
        return count;
    int others = derive_in_background(queue, waiting, db, err);
    return others < 0 ? -1 : count + others;
}

/* One claim, repeated until it takes nothing. */
struct drain {
    const struct jt_settings *settings;
    const struct claim *claim;
};

static void *start_draining(const void *context)
{
    const struct drain *drain = context;
    return jt_deriver_new(drain->settings);
}

static int drain_batch(void *deriver, const void *context, struct jt_db *db, struct jt_error *err)
{
    const struct drain *drain = context;
    return derive_batch(deriver, drain->claim, db, err);
}

static void end_draining(void *deriver)
{
    jt_deriver_free(deriver);
}

static int drain(const struct claim *claim, struct jt_db *db, const struct jt_settings *settings,
                 struct jt_error *err)
{
    const struct jt_work work = { start_draining, drain_batch, end_draining, &(struct drain){ settings, claim } };
    return jt_work_through(&work, db, settings, err);
}

int jt_derive_news(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err)
{
    const struct claim news = { jt_sql_claim_unsettled, JT_PARAMS("true", owner) };
    /* Outside a transaction, the pause only waits for others. */
    if (drain(&news, db, settings, err) < 0 || jt_derive_pause(db, err) < 0)
        return -1;
    jt_balance_cache_update(db, JT_CACHE_ALWAYS);
    return jt_writer_tidy(db, err);
}

int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err)
{
    if (drain(&history, db, settings, err) < 0)
        return -1;
    return jt_derive_news(db, settings, NULL, err);
}

int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err)
{
    g_autoptr(jt_deriver) deriver = jt_deriver_new(settings);
    const struct claim claims[] = { history, { jt_sql_claim_unsettled, JT_PARAMS("true", NULL) } };
    for (size_t i = 0; i < JT_COUNT(claims); i++) {
        int count = 1;
        while (count > 0)
            count = derive_claimed(deriver, &claims[i], db, err);
        if (count < 0)
            return -1;
    }
    return jt_rollup_fold(db, jt_all_rollups, true, err);
}

int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err)
{
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(jt_time_format(from).text, jt_time_format(to).text, NULL),
                    err);
}

int jt_derive_reopen_stale(const struct jt_queue *queue, struct jt_db *db, struct jt_error *err)
{
    const char *version = JT_NUMBER_PARAM(jt_deriver_findings_version(queue->deriver));
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(NULL, NULL, version), err);
}
