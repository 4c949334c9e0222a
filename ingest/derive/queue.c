#include "ingest/derive/queue.h"

#include <stdlib.h>

#include "ingest/derive/chains.h"
#include "ingest/derive/deriver.h"
#include "ingest/derive/isolated.h"
#include "ingest/derive/shards.h"
#include "ingest/derive/upkeep.h"
#include "ingest/derive/workers.h"
#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/sums.h"

extern const char jt_sql_claim_unsettled[], jt_sql_claim_refresh[], jt_sql_claim_history[], jt_sql_find_due[],
    jt_sql_reopen_runs[], jt_sql_claim_attempted[], jt_sql_record_attempts[], jt_sql_retry_set_aside[];

/* Refreshing running jobs takes at most one part in this many of the time. Unused time is saved up to a limit. */
#define REFRESH_SHARE 48
#define REFRESH_SAVED_MAX (3 * JT_SECOND)
/* During a backlog, deriving takes at most one part in this many of the time. A job's records then come host by
 * host, and it would be derived again for each. */
#define BEHIND_SHARE 20
/* Reports add the changes that the rollups lack, so this only limits how many of those there are. */
#define TIDY_INTERVAL (30 * JT_SECOND)
/* Time spent on self runs counts this many times towards it, so that a user cannot make one fold long. */
#define TIDY_WEIGHT_OF_USERS 15
/* A job on which processes died may have been innocent. If it was not, this costs one more crash each time. */
#define RETRY_INTERVAL JT_DAY
enum { MANY_KEYS = 100 }; /* after a batch of that many, more may be waiting */

struct jt_queue {
    struct jt_deriver *deriver;
    struct jt_isolated_worker *isolated; /* NULL in a command, which derives those keys at its end */
    int64_t refresh_from, behind_from, tidy_from, retry_from; /* by the monotonic clock */
};

/* A statement that locks rows of the queue. */
struct claim {
    const char *sql;
    struct jt_params params;
    enum jt_derive_cause cause;
};
static const struct claim history = { jt_sql_claim_history, .cause = JT_CAUSE_RULES };

struct jt_queue *jt_queue_new(const struct jt_settings *settings, bool is_service)
{
    struct jt_queue *queue = jt_alloc(1, sizeof *queue);
    queue->deriver = jt_deriver_new(settings);
    queue->isolated = is_service ? jt_isolated_worker_new(settings) : NULL;
    queue->retry_from = jt_monotonic_ms() + RETRY_INTERVAL;
    return queue;
}

void jt_queue_free(struct jt_queue *queue)
{
    if (!queue)
        return;
    jt_isolated_worker_free(queue->isolated);
    jt_deriver_free(queue->deriver);
    free(queue);
}

/* Batches. The first transaction derives the keys that need no samples, and records an attempt at the others. The
 * second reads samples. If it fails, or the process dies, those keys are left to isolated.h. */

struct claimed {
    struct jt_job_keys keys;
    struct jt_strings rows; /* their ctids, which hold while the rows are locked */
};

static void claimed_free(struct claimed *claimed)
{
    jt_job_keys_free(&claimed->keys);
    jt_strings_free(&claimed->rows);
}

static int take(struct claimed *claimed, const struct claim *claim, struct jt_db *db, struct jt_error *err)
{
    struct claimed_row {
        char *cluster, *raw_id, *owner, *row;
    } row;
    static const struct jt_field fields[] = {
        JT_FIELD(claimed_row, cluster, TEXT),
        JT_FIELD(claimed_row, raw_id, TEXT),
        JT_FIELD(claimed_row, owner, TEXT),
        JT_FIELD(claimed_row, row, TEXT),
        { 0 },
    };
    if (jt_derive_share_shards(db, err) < 0)
        return -1;
    g_autoptr(jt_result) result = jt_db_query(db, claim->sql, claim->params);
    const struct jt_piece *pieces = JT_PIECES(fields);
    while (jt_result_next(result, pieces, &row)) {
        *JT_PUSH(claimed->keys.items, claimed->keys.count) =
            (struct jt_job_key){ row.cluster, row.raw_id, row.owner, .pending = true };
        jt_strings_push(&claimed->rows, row.row);
    }
    return jt_result_end(result, err);
}

/* Gives, as an array parameter, the rows from `first` on whose keys are pending, or are not, except those put off.
 * Empty if there are none. */
static struct jt_buffer rows_of(const struct claimed *claimed, size_t first, bool pending)
{
    struct jt_buffer rows = { 0 };
    for (size_t k = first; k < claimed->keys.count; k++)
        if (claimed->keys.items[k].pending == pending && !claimed->keys.items[k].put_off)
            jt_array_add_text(&rows, claimed->rows.items[k]);
    return rows;
}

/* A key that was postponed has a new row, which stays. */
static int remove_derived(const struct claimed *claimed, struct jt_db *db, struct jt_error *err)
{
    jt_auto(jt_buffer) rows = rows_of(claimed, 0, false);
    if (!rows.size)
        return 0;
    return jt_db_do(db, "DELETE FROM unsettled WHERE ctid = ANY ($1::tid[])", JT_PARAMS(rows.data), err);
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
    if (keys->count == 1) {
        keys->items->pending = keys->items->put_off = false;
        return jt_derive_postpone(keys->items, db, err);
    }
    for (size_t k = 0; k < keys->count; k++) {
        jt_auto(jt_job_keys) one = { 0 };
        jt_job_keys_add(&one, keys->items[k].cluster, keys->items[k].raw_id, keys->items[k].owner);
        if (derive_or_postpone(deriver, &one, cause, db, err) < 0)
            return -1;
        keys->items[k].pending = one.items->pending;
        keys->items[k].put_off = false;
    }
    return 0;
}

struct batch {
    struct jt_deriver *deriver;
    const struct claim *claim;
    size_t count;                  /* of the keys that the claim took */
    struct jt_key_params observed; /* those of them that need samples */
    bool put_back, isolated;       /* whether any of those had that fate */
};

static void batch_free(struct batch *batch)
{
    jt_key_params_free(&batch->observed);
}

static int derive_without_samples(struct batch *batch, struct jt_db *db, struct jt_error *err)
{
    jt_auto(claimed) claimed = { 0 };
    struct jt_job_keys *keys = &claimed.keys;
    if (take(&claimed, batch->claim, db, err) < 0)
        return -1;
    batch->count = keys->count;
    if (!keys->count)
        return 0;
    if (derive_or_postpone(batch->deriver, keys, batch->claim->cause, db, err) < 0 ||
        remove_derived(&claimed, db, err) < 0)
        return -1;
    for (size_t k = 0; k < keys->count; k++) {
        batch->put_back |= keys->items[k].put_off;
        if (keys->items[k].pending && !keys->items[k].put_off)
            jt_key_params_add(&batch->observed, &keys->items[k]);
    }
    if (!batch->observed.count)
        return 0;
    jt_auto(jt_buffer) rows = rows_of(&claimed, 0, true);
    const char *before_events = JT_NUMBER_PARAM(JT_ATTEMPT_EVENTS - 1);
    return jt_db_do(db, jt_sql_record_attempts, JT_PARAMS(rows.data, JT_DIED_DERIVING, before_events), err);
}

static int derive_with_samples(struct batch *batch, struct jt_db *db, struct jt_error *err)
{
    jt_auto(claimed) claimed = { 0 };
    const struct claim attempted = { jt_sql_claim_attempted, JT_PARAMS(JT_KEY_VALUES(batch->observed)) };
    batch->isolated = true;
    if (take(&claimed, &attempted, db, err) < 0)
        return -1;
    if (!claimed.keys.count)
        return 0;
    if (jt_job_keys_read(&claimed.keys, db, err) < 0 || jt_db_script(db, "SAVEPOINT attempt", err) < 0)
        return -1;
    int reached = jt_derive_observed(batch->deriver, &claimed.keys, db, err);
    if (reached < 0)
        return jt_is_due_to_facts(err) ? jt_db_script(db, "ROLLBACK TO attempt; RELEASE attempt", err) : -1;
    if (jt_db_script(db, "RELEASE attempt", err) < 0 || remove_derived(&claimed, db, err) < 0)
        return -1;
    batch->isolated = false;
    for (int k = 0; k < reached; k++)
        batch->isolated |= claimed.keys.items[k].pending;
    jt_auto(jt_buffer) rest = rows_of(&claimed, (size_t)reached, true);
    if (!rest.size)
        return 0;
    batch->put_back = true;
    return jt_db_do(db, "UPDATE unsettled SET attempts = 0 WHERE ctid = ANY ($1::tid[])", JT_PARAMS(rest.data),
                    err);
}

/* Makes a step a transaction of its own, unless the caller has begun one. */
static int run_step(int (*step)(struct batch *, struct jt_db *, struct jt_error *), struct batch *batch,
                    struct jt_db *db, struct jt_error *err)
{
    if (jt_db_in_transaction(db))
        return step(batch, db, err);
    return jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, step(batch, db, err), err);
}

static int derive_batch(struct batch *batch, struct jt_db *db, struct jt_error *err)
{
    if (run_step(derive_without_samples, batch, db, err) < 0)
        return -1;
    return batch->observed.count ? run_step(derive_with_samples, batch, db, err) : 0;
}

/* The service. These functions return 1 if more keys may be waiting. */

static int serve_claim(struct jt_queue *queue, const struct claim *claim, struct jt_db *db, struct jt_error *err)
{
    jt_auto(batch) batch = { queue->deriver, claim };
    if (derive_batch(&batch, db, err) < 0)
        return -1;
    if (batch.isolated && queue->isolated)
        jt_isolated_worker_wake(queue->isolated);
    return batch.put_back || batch.count >= MANY_KEYS;
}

/* Every owner gets one batch. Scheduler's jobs have the owner "", and come first. */
static int serve_owners(struct jt_queue *queue, const json_t *owners, struct jt_db *db, struct jt_error *err)
{
    int more = 0;
    for (size_t i = 0; i < json_array_size(owners); i++) {
        const char *owner = json_string_value(json_array_get(owners, i));
        int64_t began = jt_monotonic_ms();
        int result =
            serve_claim(queue, &(struct claim){ jt_sql_claim_unsettled, JT_PARAMS("false", owner) }, db, err);
        if (result < 0)
            return -1;
        more |= result;
        if (*owner && result)
            queue->tidy_from -= (jt_monotonic_ms() - began) * TIDY_WEIGHT_OF_USERS;
    }
    return more;
}

static void charge_to_refreshing(struct jt_queue *queue, int64_t ms)
{
    int64_t earliest = jt_max(queue->refresh_from, jt_monotonic_ms() - ms - REFRESH_SAVED_MAX * REFRESH_SHARE);
    queue->refresh_from = earliest + ms * REFRESH_SHARE;
}

/* Refreshes some running jobs, if their share of the time allows it. */
static int refresh(struct jt_queue *queue, struct jt_db *db, struct jt_error *err)
{
    if (queue->isolated)
        charge_to_refreshing(queue, jt_isolated_worker_refresh_ms(queue->isolated));
    int64_t began = jt_monotonic_ms();
    if (began < queue->refresh_from)
        return 0;
    int more = serve_claim(queue, &(struct claim){ jt_sql_claim_refresh }, db, err);
    charge_to_refreshing(queue, jt_monotonic_ms() - began);
    return more;
}

static int retry_after_deaths(struct jt_queue *queue, struct jt_db *db, struct jt_error *err)
{
    if (jt_monotonic_ms() < queue->retry_from)
        return 0;
    queue->retry_from = jt_monotonic_ms() + RETRY_INTERVAL;
    return jt_db_do(db, jt_sql_retry_set_aside, JT_PARAMS(JT_DIED_DERIVING, JT_NUMBER_PARAM(JT_ATTEMPT_ALONE)),
                    err);
}

/* `waiting` is the row of find_due.sql. */
static int derive_in_background(struct jt_queue *queue, const json_t *waiting, struct jt_db *db,
                                struct jt_error *err)
{
    if (jt_monotonic_ms() >= queue->tidy_from) {
        queue->tidy_from = jt_monotonic_ms() + TIDY_INTERVAL;
        if (jt_tidy(db, JT_CACHE_WITHIN_SHARE, err) < 0 || retry_after_deaths(queue, db, err) < 0)
            return -1;
        if (jt_chains_link(db, err) < 0)
            return -1;
    }
    int refreshes = json_is_true(json_object_get(waiting, "refresh")) ? refresh(queue, db, err) : 0;
    if (refreshes < 0 || !json_is_true(json_object_get(waiting, "history")))
        return refreshes;
    int more = serve_claim(queue, &history, db, err);
    return more < 0 ? -1 : refreshes | more;
}

int jt_derive_due(struct jt_queue *queue, struct jt_db *db, bool behind, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    if (behind && began < queue->behind_from)
        return 0;
    json_auto_t *waiting = jt_db_row(db, jt_sql_find_due, JT_NO_PARAMS, err);
    if (!waiting)
        return -1;
    int more = serve_owners(queue, json_object_get(waiting, "owners"), db, err);
    int64_t now = jt_monotonic_ms();
    queue->behind_from = now + (now - began) * BEHIND_SHARE;
    if (more < 0 || behind)
        return more;
    if (queue->isolated && json_is_true(json_object_get(waiting, "isolated")))
        jt_isolated_worker_wake(queue->isolated);
    int others = derive_in_background(queue, waiting, db, err);
    return others < 0 ? -1 : more | others;
}

/* Commands. */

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
    jt_auto(batch) batch = { deriver, drain->claim };
    return derive_batch(&batch, db, err) < 0 ? -1 : (int)batch.count;
}

static void end_draining(void *deriver)
{
    jt_deriver_free(deriver);
}

static int drain(const struct claim *claim, struct jt_db *db, const struct jt_settings *settings,
                 struct jt_error *err)
{
    const char *count_left = claim->cause == JT_CAUSE_RULES
                                 ? "SELECT count(*) FROM unsettled WHERE due_at = 'infinity'"
                                 : "SELECT count(*) FROM unsettled WHERE due_at < 'infinity'";
    const struct jt_work work = { start_draining, drain_batch, end_draining, &(struct drain){ settings, claim },
                                  count_left };
    return jt_work_through(&work, db, settings, err);
}

static int drain_news(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err)
{
    const struct claim news = { jt_sql_claim_unsettled, JT_PARAMS("true", owner) };
    if (drain(&news, db, settings, err) < 0 || jt_isolated_derive_all(db, settings, owner, err) < 0)
        return -1;
    return jt_derive_pause(db, err); /* outside a transaction, the pause only waits for others */
}

int jt_derive_news(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err)
{
    if (drain_news(db, settings, owner, err) < 0)
        return -1;
    int64_t linked = owner && *owner ? 0 : jt_chains_link(db, err);
    if (linked < 0 || (linked && drain_news(db, settings, owner, err) < 0))
        return -1;
    return jt_tidy(db, JT_CACHE_ALWAYS, err);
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
            count = drain_batch(deriver, &(struct drain){ settings, &claims[i] }, db, err);
        if (count < 0)
            return -1;
    }
    if (jt_isolated_derive_all(db, settings, NULL, err) < 0)
        return -1;
    return jt_rollup_fold_within(db, jt_all_rollups, err);
}

int jt_derive_retry_set_aside(struct jt_db *db, struct jt_error *err)
{
    return jt_db_do(db, jt_sql_retry_set_aside, JT_PARAMS(NULL, JT_NUMBER_PARAM(JT_ATTEMPT_ALONE)), err);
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
