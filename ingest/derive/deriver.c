#include "ingest/derive/deriver.h"

#include <errno.h>
#include <stdlib.h>

#include "ingest/derive/balance_cache.h"
#include "ingest/derive/tables.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/copy.h"
#include "lib/db/site.h"
#include "model/findings/settings.h"
#include "model/run/days.h"
#include "model/run/derive.h"
#include "model/segment/sample_cache.h"

extern const char jt_sql_claim_unsettled[], jt_sql_read_sched_records[], jt_sql_claim_refresh[], jt_sql_find_due[],
    jt_sql_read_key_records[], jt_sql_post_ledger[], jt_sql_reopen_runs[], jt_sql_postpone_key[];

/* Refreshing running jobs takes at most one part in this many of the time. Unused time is saved up to a limit. */
#define REFRESH_SHARE 48
#define REFRESH_SAVED_MAX (3 * JT_SECOND)
/* During a backlog, deriving takes at most one part in this many of the time. A job's records then come host by
 * host, and it would be derived again for each. */
#define BEHIND_SHARE 20
/* Reports add the changes that the rollups lack, so this only limits how many of those there are. */
#define TIDY_INTERVAL (30 * JT_SECOND)

/* A ledger entry is its day's row and these members. */
struct entry {
    struct jt_run_day day;
    char *kind;
    int64_t started_at, submitted_at, rate_version;
};
static const struct jt_field entry_fields[] = {
    JT_FIELD(entry, kind, TEXT),
    JT_FIELD(entry, started_at, TIME),
    JT_FIELD(entry, submitted_at, TIME),
    JT_FIELD(entry, rate_version, COUNT),
    { 0 },
};
static const struct jt_piece entry_pieces[] = { { entry_fields, 0 },
                                                { jt_run_day_fields, offsetof(struct entry, day) },
                                                { 0 } };

#define LEDGER jt_derived_table_count
#define TABLES (LEDGER + 1)

struct jt_deriver {
    struct jt_rate_book rates;
    struct jt_policy policy;
    GTimeZone *zone;
    struct jt_copy *copies[16];
    struct jt_complaint strays, damage;
    int64_t refresh_from, behind_from, tidy_from; /* by the monotonic clock */
};

struct jt_deriver *jt_deriver_new(const struct jt_settings *settings)
{
    struct jt_deriver *deriver = jt_alloc(1, sizeof *deriver);
    jt_rate_book_init(&deriver->rates);
    jt_policy_init(&deriver->policy, &deriver->rates, settings->number[JT_SET_FINDINGS_AFTER], &settings->findings);
    return deriver;
}

void jt_deriver_free(struct jt_deriver *deriver)
{
    if (!deriver)
        return;
    jt_rate_book_free(&deriver->rates);
    for (size_t i = 0; i < TABLES; i++)
        jt_copy_close(deriver->copies[i]);
    g_clear_pointer(&deriver->zone, g_time_zone_unref);
    free(deriver);
}

/* Everyone locks shards in the same order, so that there is no deadlock. */
#define LOCK_SHARDS(function) "SELECT " function "(" JT_LOCK_SPACE ", n) FROM generate_series($1::int, $2::int) n"

static int lock_shards(struct jt_db *db, unsigned first, unsigned count, bool shared, struct jt_error *err)
{
    const char *sql = shared ? LOCK_SHARDS("pg_advisory_xact_lock_shared") : LOCK_SHARDS("pg_advisory_xact_lock");
    int64_t lock = JT_LOCK_FIRST_SHARD + first;
    return jt_db_do(db, sql, JT_PARAMS(JT_NUMBER_PARAM(lock), JT_NUMBER_PARAM(lock + count - 1)), err);
}

static void discard_rows(struct jt_deriver *deriver)
{
    for (size_t i = 0; i < TABLES; i++)
        jt_copy_discard(deriver->copies[i]);
}

/* Call this with a shard locked, so that the rates and the zone cannot change after they are read. */
static int get_ready(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    for (size_t i = 0; i < TABLES; i++) {
        if (!deriver->copies[i])
            deriver->copies[i] =
                i == LEDGER ? jt_copy_open(db, "ledger", entry_pieces, err)
                            : jt_copy_open(db, jt_derived_tables[i].name, jt_derived_tables[i].pieces, err);
        if (!deriver->copies[i])
            return -1;
    }
    discard_rows(deriver);
    /* While this is held, GLib need not load the zone again. */
    G_GNUC_UNUSED g_autoptr(GTimeZone) previous = deriver->zone;
    deriver->zone = jt_site_zone(db, err);
    if (!deriver->zone)
        return -1;
    struct jt_rate_book *book = &deriver->rates;
    return jt_rate_book_take(book, jt_site_rates(db, book->versions[book->count - 1].version, err), err);
}

struct day_writer {
    struct jt_copy *ledger;
    const struct jt_run *run;
};

static void post_day(void *context, const struct jt_run_day *day)
{
    const struct day_writer *writer = context;
    const struct jt_run *run = writer->run;
    struct entry entry = { *day, "usage", run->record.started_at, run->record.submitted_at,
                           run->charge.rate_version };
    if (day->charged_us || day->gpu_ms)
        jt_copy_add(writer->ledger, &entry);
}

/* With `post`, the whole charge goes into the ledger too. That is right only for a job key that has no entries. */
static void add_rows(struct jt_deriver *deriver, const struct jt_runs *runs, bool post)
{
    struct jt_derived key = { runs, deriver->zone };
    for (size_t i = 0; i < jt_derived_table_count; i++)
        jt_derived_tables[i].add_rows(deriver->copies[i], &key);
    for (size_t i = 0; post && i < runs->count; i++)
        if (runs->items[i].booked)
            jt_run_visit_days(&runs->items[i], deriver->zone, post_day,
                              &(struct day_writer){ deriver->copies[LEDGER], &runs->items[i] });
}

static int drop_rows(struct jt_db *db, const char *keys, struct jt_error *err)
{
    for (size_t i = 0; i < jt_derived_table_count; i++) {
        g_autofree char *sql =
            jt_format("DELETE FROM %s t USING json_populate_recordset(NULL::unsettled, $1::json) k "
                      "WHERE (t.raw_id, t.cluster, t.owner) = (k.raw_id, k.cluster, k.owner)",
                      jt_derived_tables[i].name);
        if (jt_db_do(db, sql, JT_PARAMS(keys), err) < 0)
            return -1;
    }
    return 0;
}

int jt_derive_send(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    for (size_t i = 0; i < TABLES; i++)
        if (jt_copy_send(deriver->copies[i], db, err) < 0)
            return -1;
    return 0;
}

/* The rows of read_key_records.sql, with one row read ahead. */
struct samples {
    struct jt_result *result; /* NULL if no node saw any of the keys */
    bool has_row;
    struct jt_bytes records;
    int64_t place;
};

static void next_samples(struct samples *samples)
{
    static const struct jt_field fields[] = { JT_FIELD(samples, records, BYTES),
                                              JT_FIELD(samples, place, COUNT),
                                              { 0 } };
    samples->has_row = jt_result_next(samples->result, JT_PIECES(fields), samples);
}

static void complain_of_damage(struct jt_deriver *deriver, const char *cluster, const char *raw_id,
                               struct jt_error *damage)
{
    jt_wrap(damage, "job %s on %s is derived without some stored samples", raw_id, cluster);
    jt_hint(damage,
            "Its charge is right, and its coverage lower. See \"Damaged samples\" in docs/admins/operations.md.");
    jt_complain(&deriver->damage, damage);
}

static void complain_of_strays(struct jt_deriver *deriver, const char *cluster, const char *raw_id)
{
    struct jt_error err;
    jt_fail(&err, EINVAL, "job %s on %s has samples from a host that the scheduler does not list for it", raw_id,
            cluster);
    jt_hint(&err, "If that lasts, set each collector's host to the node's name in Slurm.");
    jt_complain(&deriver->strays, &err);
}

/* facts is the key's row of read_sched_records.sql, and place is its place among the keys. */
static int derive_key(struct jt_deriver *deriver, const json_t *facts, struct samples *samples, int64_t place,
                      struct jt_error *err)
{
    const char *cluster = jt_row_text(facts, "cluster");
    const char *raw_id = jt_row_text(facts, "raw_id");
    jt_auto(jt_sched_records) records = { 0 };
    size_t i;
    const json_t *said;
    json_array_foreach (json_object_get(facts, "records"), i, said)
        if (jt_fields_from_json(jt_sched_record_fields, jt_sched_records_push(&records), said, err) < 0)
            return -1;
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) observations = { 0 };
    struct jt_error damage = { 0 };
    for (; samples->has_row && samples->place == place; next_samples(samples))
        jt_sample_cache_add(cache, &observations, samples->records.data, samples->records.size, &damage);
    if (samples->result && !samples->has_row && jt_result_end(samples->result, err) < 0)
        return -1;
    jt_auto(jt_runs) runs = { 0 };
    if (jt_derive_runs(&runs, &records, &observations, jt_row_text(facts, "owner"), &deriver->policy) > 0)
        complain_of_strays(deriver, cluster, raw_id);
    if (damage.errnum)
        complain_of_damage(deriver, cluster, raw_id, &damage);
    add_rows(deriver, &runs, false);
    return jt_sample_cache_check(cache, err);
}

/* keys is a JSON array of job keys. */
static int derive_keys(struct jt_deriver *deriver, struct jt_db *db, const json_t *keys, struct jt_error *err)
{
    g_autofree char *text = json_dumps(keys, JSON_COMPACT);
    json_auto_t *facts = jt_db_rows(db, jt_sql_read_sched_records, JT_PARAMS(text), err);
    if (!facts)
        return -1;
    bool observed = false;
    for (size_t i = 0; i < json_array_size(facts); i++)
        observed |= json_is_true(json_object_get(json_array_get(facts, i), "observed"));
    g_autoptr(jt_result) result = observed ? jt_db_query(db, jt_sql_read_key_records, JT_PARAMS(text)) : NULL;
    struct samples samples = { result };
    if (result)
        next_samples(&samples);
    for (size_t i = 0; i < json_array_size(facts); i++)
        if (derive_key(deriver, json_array_get(facts, i), &samples, (int64_t)i, err) < 0)
            return -1;
    if (drop_rows(db, text, err) < 0 || jt_derive_send(deriver, db, err) < 0)
        return -1;
    return jt_db_do(db, jt_sql_post_ledger, JT_PARAMS(text), err);
}

static int postpone(struct jt_db *db, const json_t *key, struct jt_error *err)
{
    const char *cluster = jt_row_text(key, "cluster");
    const char *raw_id = jt_row_text(key, "raw_id");
    g_autofree char *failure = jt_text_utf8(err->text);
    jt_wrap(err, "cannot work out job %s on %s", raw_id, cluster);
    jt_hint(err, "Its records are kept, and tried again every hour. Other jobs go on.");
    jt_log_error(err);
    return jt_db_do(db, jt_sql_postpone_key, JT_PARAMS(cluster, raw_id, jt_row_text(key, "owner"), failure), err);
}

/* A key that cannot be derived must not hold up the others, so a batch that fails is tried again key by key. */
static int derive_or_postpone(struct jt_deriver *deriver, struct jt_db *db, const json_t *keys,
                              struct jt_error *err)
{
    if (jt_db_script(db, "SAVEPOINT attempt", err) < 0)
        return -1;
    if (derive_keys(deriver, db, keys, err) == 0)
        return jt_db_script(db, "RELEASE attempt", err);
    discard_rows(deriver);
    bool bad_facts = err->errnum == EINVAL || err->errnum == ENOTSUP || err->errnum == ERANGE;
    if (!bad_facts || jt_db_script(db, "ROLLBACK TO attempt; RELEASE attempt", err) < 0)
        return -1;
    if (json_array_size(keys) == 1)
        return postpone(db, json_array_get(keys, 0), err);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_auto_t *one = json_pack("[O]", json_array_get(keys, i));
        if (derive_or_postpone(deriver, db, one, err) < 0)
            return -1;
    }
    return 0;
}

/* claim is a statement that takes keys from the queue. Returns how many it took. */
static int derive_claimed(struct jt_deriver *deriver, struct jt_db *db, const char *claim, struct jt_params params,
                          struct jt_error *err)
{
    json_auto_t *keys = jt_db_rows(db, claim, params, err);
    if (!keys)
        return -1;
    if (!json_array_size(keys))
        return 0;
    if (get_ready(deriver, db, err) < 0 || derive_or_postpone(deriver, db, keys, err) < 0)
        return -1;
    return (int)json_array_size(keys);
}

static int derive_batch(struct jt_deriver *deriver, struct jt_db *db, const char *claim, struct jt_params params,
                        struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0 || lock_shards(db, 0, JT_SHARDS, true, err) < 0)
        return jt_db_end(db, -1, err);
    return jt_db_end(db, derive_claimed(deriver, db, claim, params, err), err);
}

int jt_derive_roll_up(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db, "SELECT fold_sums(false)", err);
}

/* This takes two transactions, because the second waits for writers, who may be waiting for the first. */
static int tidy(struct jt_db *db, struct jt_error *err)
{
    return jt_derive_roll_up(db, err) < 0 ? -1 : jt_db_script(db, "SELECT index_when_large()", err);
}

/* Refreshes some running jobs, and charges the time since `began` to their share. */
static int refresh(struct jt_deriver *deriver, struct jt_db *db, int64_t began, struct jt_error *err)
{
    int count = derive_batch(deriver, db, jt_sql_claim_refresh, JT_NO_PARAMS, err);
    int64_t earliest = jt_max(deriver->refresh_from, began - REFRESH_SAVED_MAX * REFRESH_SHARE);
    deriver->refresh_from = earliest + (jt_monotonic_ms() - began) * REFRESH_SHARE;
    return count;
}

int jt_derive_due(struct jt_deriver *deriver, struct jt_db *db, bool behind, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    if (behind && began < deriver->behind_from)
        return 0;
    json_auto_t *waiting = jt_db_row(db, jt_sql_find_due, JT_NO_PARAMS, err);
    if (!waiting)
        return -1;
    int count = 0;
    if (json_is_true(json_object_get(waiting, "due")))
        count = derive_batch(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("false", NULL), err);
    int64_t now = jt_monotonic_ms();
    deriver->behind_from = now + (now - began) * BEHIND_SHARE;
    if (count < 0 || behind)
        return count;
    if (now >= deriver->tidy_from) {
        deriver->tidy_from = now + TIDY_INTERVAL;
        jt_balance_cache_update(db, JT_CACHE_WITHIN_SHARE);
        if (tidy(db, err) < 0)
            return -1;
    }
    if (!json_is_true(json_object_get(waiting, "refresh")) || now < deriver->refresh_from)
        return count;
    int refreshed = refresh(deriver, db, now, err);
    return refreshed < 0 ? -1 : count + refreshed;
}

int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err)
{
    g_autoptr(jt_deriver) deriver = jt_deriver_new(settings);
    int count = 1;
    while (count > 0)
        count = derive_batch(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("true", owner), err);
    if (count < 0 || jt_derive_pause(db, err) < 0) /* outside a transaction, the pause only waits for others */
        return -1;
    jt_balance_cache_update(db, JT_CACHE_ALWAYS);
    return tidy(db, err);
}

int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err)
{
    g_autoptr(jt_deriver) deriver = jt_deriver_new(settings);
    int count = 1;
    while (count > 0)
        count = derive_claimed(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("true", NULL), err);
    return count;
}

unsigned jt_shard_of(const char *raw_id)
{
    return g_str_hash(raw_id) % JT_SHARDS;
}

int jt_derive_lock_shard(struct jt_deriver *deriver, struct jt_db *db, unsigned shard, struct jt_error *err)
{
    return lock_shards(db, shard, 1, false, err) < 0 ? -1 : get_ready(deriver, db, err);
}

void jt_derive_new_key(struct jt_deriver *deriver, struct jt_sched_records *records)
{
    jt_auto(jt_runs) runs = { 0 };
    jt_derive_runs(&runs, records, &(struct jt_observations){ 0 }, "", &deriver->policy);
    add_rows(deriver, &runs, true);
}

int jt_derive_pause(struct jt_db *db, struct jt_error *err)
{
    return lock_shards(db, 0, JT_SHARDS, false, err);
}

int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err)
{
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(jt_time_format(from).text, jt_time_format(to).text, NULL),
                    err);
}

int jt_derive_reopen_stale(const struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    const char *version = JT_NUMBER_PARAM(deriver->policy.findings_version);
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(NULL, NULL, version), err);
}
