#include "ingest/derive/deriver.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "ingest/derive/run_writer.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/db/raw.h"
#include "lib/db/rows.h"
#include "lib/db/site.h"
#include "model/findings/findings.h"
#include "model/findings/settings.h"
#include "model/run/derive.h"
#include "model/segment/sample_cache.h"

extern const char jt_sql_claim_unsettled[], jt_sql_read_statements[], jt_sql_claim_refresh[], jt_sql_find_due[],
    jt_sql_read_key_records[], jt_sql_drop_runs[], jt_sql_post_ledger[], jt_sql_reopen_runs[],
    jt_sql_postpone_key[];

/* The first key spells "jobt". Everyone takes lanes in the same order. */
#define LOCK_LANES(how) \
    "SELECT pg_advisory_xact_lock" how "(1785684596, 100 + lane) FROM generate_series($1::int, $2::int) lane"

/* Running jobs are refreshed in at most one part in this many of the time, and in what has been saved of that. */
#define REFRESH_SHARE 48
#define REFRESH_SAVED_MAX (3 * JT_SECOND)
/* Behind a backlog, a job's records come host by host, and it would be settled again for each. */
#define BEHIND_SHARE 20
/* Reports add in whatever the sums of usage do not have yet, so this only bounds how much that is. */
#define TIDY_INTERVAL (30 * JT_SECOND)

struct jt_deriver {
    struct jt_rate_book rates;
    struct jt_policy policy;
    GTimeZone *zone;
    struct jt_run_writer *writer;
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
    jt_run_writer_close(deriver->writer);
    if (deriver->zone)
        g_time_zone_unref(deriver->zone);
    free(deriver);
}

static int lock_lanes(struct jt_db *db, const char *sql, unsigned first, unsigned last, struct jt_error *err)
{
    char from[12], to[12];
    snprintf(from, sizeof from, "%u", first);
    snprintf(to, sizeof to, "%u", last);
    return jt_db_do(db, sql, JT_PARAMS(from, to), err);
}

/* With a lane held, so that rates and zone stay as they are read. */
static int get_ready(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    if (!deriver->writer && !(deriver->writer = jt_run_writer_open(db, err)))
        return -1;
    jt_run_writer_discard(deriver->writer);
    GTimeZone *zone = jt_site_zone(db, err); /* GLib keeps a zone loaded while it is in use */
    if (deriver->zone)
        g_time_zone_unref(deriver->zone);
    deriver->zone = zone;
    return zone ? jt_site_read_rates(db, &deriver->rates, err) : -1;
}

/* The rows of read_key_records.sql. */
struct records {
    struct jt_db *db;
    PGresult *row;
    int more;
};

/* A record that cannot be read is left out, and told of in `damage`. */
static int read_observations(struct records *records, size_t place, struct jt_sample_cache *cache,
                             struct jt_observations *observations, struct jt_error *damage, struct jt_error *err)
{
    for (; records->more > 0 && jt_raw_number_at(records->row, 0, 1) == (int64_t)place;
         records->more = jt_db_next_row(records->db, &records->row, err))
        jt_sample_cache_add(cache, observations, PQgetvalue(records->row, 0, 0),
                            (size_t)PQgetlength(records->row, 0, 0), damage);
    return records->more < 0 ? -1 : 0;
}

static void complain_of_damage(struct jt_deriver *deriver, const char *cluster, const char *raw_id,
                               struct jt_error *damage)
{
    jt_wrap(damage, "job %s on %s is worked out without some stored samples", raw_id, cluster);
    jt_hint(damage, "Its charge is right, and its coverage lower. See \"Damage\" in docs/storage.md.");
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

/* facts is the row of read_statements.sql in that place. */
static int derive(struct jt_deriver *deriver, const json_t *facts, struct records *records, size_t place,
                  struct jt_error *err)
{
    const char *cluster = jt_row_text(facts, "cluster");
    const char *raw_id = jt_row_text(facts, "raw_id");
    const char *owner = jt_row_text(facts, "owner");
    const json_t *record = json_object_get(facts, "statements");
    struct jt_sched_records statements = { 0 };
    struct jt_observations observations = { 0 };
    struct jt_sample_cache *cache = jt_sample_cache_new();
    struct jt_runs runs = { 0 };
    struct jt_error damage = { 0 };
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(record); i++)
        result = jt_fields_from_json(jt_sched_record_fields, jt_sched_records_push(&statements),
                                     json_array_get(record, i), err);
    if (result == 0)
        result = read_observations(records, place, cache, &observations, &damage, err);
    if (result == 0 && jt_derive_runs(&runs, &statements, &observations, owner, &deriver->policy) > 0)
        complain_of_strays(deriver, cluster, raw_id);
    if (result == 0 && damage.errnum)
        complain_of_damage(deriver, cluster, raw_id, &damage);
    if (result == 0)
        result = jt_sample_cache_check(cache, err);
    for (size_t i = 0; i < runs.count; i++)
        jt_run_writer_add(deriver->writer, &runs.items[i], deriver->zone, false);
    jt_runs_free(&runs);
    jt_observations_free(&observations);
    jt_sample_cache_free(cache);
    jt_sched_records_free(&statements);
    return result;
}

static int derive_all(struct jt_deriver *deriver, struct jt_db *db, const json_t *keys, const json_t *facts,
                      struct jt_error *err)
{
    struct records records = { db };
    bool observed = false;
    for (size_t i = 0; i < json_array_size(facts); i++)
        observed |= json_is_true(json_object_get(json_array_get(facts, i), "observed"));
    if (observed) {
        char *text = json_dumps(keys, JSON_COMPACT);
        records.more = jt_db_stream(db, jt_sql_read_key_records, JT_PARAMS(text), err) < 0
                           ? -1
                           : jt_db_next_row(db, &records.row, err);
        free(text);
    }
    int result = records.more < 0 ? -1 : 0;
    for (size_t i = 0; result == 0 && i < json_array_size(facts); i++)
        result = derive(deriver, json_array_get(facts, i), &records, i, err);
    jt_db_end_stream(db, records.row);
    return result;
}

static int settle_keys(struct jt_deriver *deriver, struct jt_db *db, const json_t *keys, struct jt_error *err)
{
    json_t *facts = jt_db_rows_for(db, jt_sql_read_statements, keys, err);
    bool failed = !facts || derive_all(deriver, db, keys, facts, err) < 0;
    failed = failed || jt_db_do_for(db, jt_sql_drop_runs, keys, err) < 0 || jt_derive_send(deriver, db, err) < 0 ||
             jt_db_do_for(db, jt_sql_post_ledger, keys, err) < 0;
    jt_run_writer_discard(deriver->writer);
    json_decref(facts);
    return failed ? -1 : 0;
}

static int postpone(struct jt_db *db, const json_t *key, struct jt_error *err)
{
    const char *cluster = jt_row_text(key, "cluster");
    const char *raw_id = jt_row_text(key, "raw_id");
    char *failure = jt_text_utf8(err->text);
    jt_wrap(err, "cannot work out job %s on %s", raw_id, cluster);
    jt_hint(err, "Its records are kept, and tried again every hour. Other jobs go on.");
    jt_log_error(err);

    int result =
        jt_db_do(db, jt_sql_postpone_key, JT_PARAMS(cluster, raw_id, jt_row_text(key, "owner"), failure), err);
    free(failure);
    return result;
}

/* A key that cannot be settled must not hold up the others, so a batch that fails is tried again key by key. */
static int settle_or_postpone(struct jt_deriver *deriver, struct jt_db *db, const json_t *keys,
                              struct jt_error *err)
{
    if (jt_db_script(db, "SAVEPOINT attempt", err) < 0)
        return -1;
    if (settle_keys(deriver, db, keys, err) == 0)
        return jt_db_script(db, "RELEASE attempt", err);
    if ((err->errnum != EINVAL && err->errnum != ENOTSUP && err->errnum != ERANGE) ||
        jt_db_script(db, "ROLLBACK TO attempt; RELEASE attempt", err) < 0)
        return -1;
    if (json_array_size(keys) == 1)
        return postpone(db, json_array_get(keys, 0), err);
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(keys); i++) {
        json_t *one = json_pack("[O]", json_array_get(keys, i));
        result = settle_or_postpone(deriver, db, one, err);
        json_decref(one);
    }
    return result;
}

static int settle_claimed(struct jt_deriver *deriver, struct jt_db *db, const char *claim, struct jt_params params,
                          struct jt_error *err)
{
    json_t *keys = jt_db_rows(db, claim, params, err);
    int count = keys ? (int)json_array_size(keys) : -1;
    if (count > 0 && (get_ready(deriver, db, err) < 0 || settle_or_postpone(deriver, db, keys, err) < 0))
        count = -1;
    json_decref(keys);
    return count;
}

static int settle_batch(struct jt_deriver *deriver, struct jt_db *db, const char *claim, struct jt_params params,
                        struct jt_error *err)
{
    bool held = jt_db_begin(db, err) == 0 && lock_lanes(db, LOCK_LANES("_shared"), 0, JT_LANES - 1, err) == 0;
    return jt_db_end(db, held ? settle_claimed(deriver, db, claim, params, err) : -1, err);
}

int jt_derive_fold(struct jt_db *db, struct jt_error *err)
{
    return jt_db_script(db, "SELECT fold_sums(false)", err);
}

/* In two transactions: the second waits for writers, who may be waiting for the first. */
static int tidy(struct jt_db *db, struct jt_error *err)
{
    return jt_derive_fold(db, err) < 0 ? -1 : jt_db_script(db, "SELECT index_when_large()", err);
}

int jt_derive_due(struct jt_deriver *deriver, struct jt_db *db, bool behind, struct jt_error *err)
{
    int64_t began = jt_monotonic_ms();
    if (behind && began < deriver->behind_from)
        return 0;
    json_t *rows = jt_db_rows(db, jt_sql_find_due, JT_NO_PARAMS, err);
    int count = rows ? 0 : -1;
    bool due = json_is_true(json_object_get(json_array_get(rows, 0), "due"));
    bool refresh = json_is_true(json_object_get(json_array_get(rows, 0), "refresh"));
    json_decref(rows);
    if (due)
        count = settle_batch(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("false", NULL), err);
    int64_t now = jt_monotonic_ms();
    deriver->behind_from = now + (now - began) * BEHIND_SHARE;
    if (count >= 0 && !behind && now >= deriver->tidy_from) {
        deriver->tidy_from = now + TIDY_INTERVAL;
        count = tidy(db, err) < 0 ? -1 : count;
    }
    if (count < 0 || !refresh || behind || now < deriver->refresh_from)
        return count;
    int refreshed = settle_batch(deriver, db, jt_sql_claim_refresh, JT_NO_PARAMS, err);
    deriver->refresh_from = jt_max(deriver->refresh_from, now - REFRESH_SAVED_MAX * REFRESH_SHARE) +
                            (jt_monotonic_ms() - now) * REFRESH_SHARE;
    return refreshed < 0 ? -1 : count + refreshed;
}

unsigned jt_lane_of(const char *raw_id)
{
    return g_str_hash(raw_id) % JT_LANES;
}

int jt_derive_begin_lane(struct jt_deriver *deriver, struct jt_db *db, unsigned lane, struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0 || lock_lanes(db, LOCK_LANES(""), lane, lane, err) < 0)
        return -1;
    return get_ready(deriver, db, err);
}

void jt_derive_new_key(struct jt_deriver *deriver, struct jt_sched_records *statements)
{
    struct jt_runs runs = { 0 };
    jt_derive_runs(&runs, statements, &(struct jt_observations){ 0 }, "", &deriver->policy);
    for (size_t i = 0; i < runs.count; i++)
        jt_run_writer_add(deriver->writer, &runs.items[i], deriver->zone, true);
    jt_runs_free(&runs);
}

int jt_derive_send(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    return jt_run_writer_send(deriver->writer, db, err);
}

int jt_derive_pause(struct jt_db *db, struct jt_error *err)
{
    return lock_lanes(db, LOCK_LANES(""), 0, JT_LANES - 1, err);
}

int jt_derive_all(struct jt_db *db, const struct jt_settings *settings, const char *owner, struct jt_error *err)
{
    struct jt_deriver *deriver = jt_deriver_new(settings);
    int count;
    while ((count = settle_batch(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("true", owner), err)) > 0)
        ;
    jt_deriver_free(deriver);
    if (count < 0 || jt_derive_pause(db, err) < 0) /* outside a transaction, it only waits */
        return -1;
    return tidy(db, err);
}

int jt_derive_within(struct jt_db *db, const struct jt_settings *settings, struct jt_error *err)
{
    struct jt_deriver *deriver = jt_deriver_new(settings);
    int count;
    while ((count = settle_claimed(deriver, db, jt_sql_claim_unsettled, JT_PARAMS("true", NULL), err)) > 0)
        ;
    jt_deriver_free(deriver);
    return count;
}

int jt_derive_reopen(struct jt_db *db, int64_t from, int64_t to, struct jt_error *err)
{
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(jt_time_format(from).text, jt_time_format(to).text, NULL),
                    err);
}

int jt_derive_reopen_stale(const struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    char version[24];
    snprintf(version, sizeof version, "%lld", (long long)deriver->policy.findings_version);
    return jt_db_do(db, jt_sql_reopen_runs, JT_PARAMS(NULL, NULL, version), err);
}
