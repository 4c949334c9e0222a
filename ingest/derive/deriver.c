#include "ingest/derive/deriver.h"

#include <errno.h>
#include <stdlib.h>

#include "ingest/derive/stored_runs.h"
#include "ingest/derive/writer.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/site.h"
#include "model/findings/settings.h"
#include "model/run/derive.h"
#include "model/segment/sample_cache.h"

extern const char jt_sql_read_key_records[];

struct jt_deriver {
    struct jt_rate_book rates;
    struct jt_policy policy;
    struct jt_writer *writer;
    struct jt_complaint strays, damage;
};

struct jt_deriver *jt_deriver_new(const struct jt_settings *settings)
{
    struct jt_deriver *deriver = jt_alloc(1, sizeof *deriver);
    jt_rate_book_init(&deriver->rates);
    jt_policy_init(&deriver->policy, &deriver->rates, settings->number[JT_SET_FINDINGS_AFTER], &settings->findings);
    deriver->writer = jt_writer_new();
    return deriver;
}

void jt_deriver_free(struct jt_deriver *deriver)
{
    if (!deriver)
        return;
    jt_rate_book_free(&deriver->rates);
    jt_writer_free(deriver->writer);
    free(deriver);
}

int64_t jt_deriver_findings_version(const struct jt_deriver *deriver)
{
    return deriver->policy.findings_version;
}

unsigned jt_shard_of(const char *raw_id)
{
    return g_str_hash(raw_id) % JT_SHARDS;
}

/* Everyone locks shards in the same order, so that there is no deadlock. */
#define LOCK_SHARDS(function) "SELECT " function "(" JT_LOCK_SPACE ", n) FROM generate_series($1::int, $2::int) n"

static int lock_shards(struct jt_db *db, const char *sql, unsigned first, unsigned count, struct jt_error *err)
{
    int64_t lock = JT_LOCK_FIRST_SHARD + first;
    return jt_db_do(db, sql, JT_PARAMS(JT_NUMBER_PARAM(lock), JT_NUMBER_PARAM(lock + count - 1)), err);
}

int jt_derive_lock_shard(struct jt_db *db, unsigned shard, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock"), shard, 1, err);
}

int jt_derive_share_shards(struct jt_db *db, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock_shared"), 0, JT_SHARDS, err);
}

int jt_derive_pause(struct jt_db *db, struct jt_error *err)
{
    return lock_shards(db, LOCK_SHARDS("pg_advisory_xact_lock"), 0, JT_SHARDS, err);
}

/* The rows of read_key_records.sql, with one row read ahead. */
struct samples {
    struct jt_result *result;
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

static void complain_of_damage(struct jt_deriver *deriver, const struct jt_job_key *key, struct jt_error *damage)
{
    jt_wrap(damage, "job %s on %s is derived without some stored samples", key->raw_id, key->cluster);
    jt_hint(damage,
            "Its charge is right, and its coverage lower. See \"Damaged samples\" in docs/admins/operations.md.");
    jt_complain(&deriver->damage, damage);
}

static void complain_of_strays(struct jt_deriver *deriver, const struct jt_job_key *key)
{
    struct jt_error err;
    jt_fail(&err, EINVAL, "job %s on %s has samples from a host that the scheduler does not list for it",
            key->raw_id, key->cluster);
    jt_hint(&err, "If that lasts, set each collector's host to the node's name in Slurm.");
    jt_complain(&deriver->strays, &err);
}

/* A key of the batch. */
struct task {
    struct jt_job_key *key;
    ssize_t old_place; /* as jt_writer_post takes it */
};

static void write_runs(struct jt_deriver *deriver, const struct task *task, const struct jt_runs *runs)
{
    jt_writer_add(deriver->writer, runs);
    jt_writer_post(deriver->writer, runs, task->old_place);
    task->key->pending = false;
}

static void derive_key(struct jt_deriver *deriver, const struct task *task, struct jt_observations *observations)
{
    jt_auto(jt_runs) runs = { 0 };
    if (jt_derive_runs(&runs, &task->key->records, observations, task->key->owner, &deriver->policy) > 0)
        complain_of_strays(deriver, task->key);
    write_runs(deriver, task, &runs);
}

/* place is the key's place among those whose samples are being read. */
static int derive_from_samples(struct jt_deriver *deriver, const struct task *task, struct samples *samples,
                               int64_t place, struct jt_error *err)
{
    g_autoptr(jt_sample_cache) cache = jt_sample_cache_new();
    jt_auto(jt_observations) observations = { 0 };
    struct jt_error damage = { 0 };
    for (; samples->has_row && samples->place == place; next_samples(samples))
        jt_sample_cache_add(cache, &observations, samples->records.data, samples->records.size, &damage);
    if (!samples->has_row && jt_result_end(samples->result, err) < 0)
        return -1;
    derive_key(deriver, task, &observations);
    if (damage.errnum)
        complain_of_damage(deriver, task->key, &damage);
    return jt_sample_cache_check(cache, err);
}

/* Derives the tasks that are still pending. */
static int derive_observed(struct jt_deriver *deriver, const struct task *tasks, size_t count, struct jt_db *db,
                           struct jt_error *err)
{
    jt_auto(jt_key_params) keys = { 0 };
    for (size_t i = 0; i < count; i++)
        if (tasks[i].key->pending)
            jt_key_params_add(&keys, tasks[i].key);
    if (!keys.count)
        return 0;
    g_autoptr(jt_result) result = jt_db_query(db, jt_sql_read_key_records, JT_PARAMS(JT_KEY_VALUES(keys)));
    struct samples samples = { result };
    next_samples(&samples);
    int64_t place = 0;
    for (size_t i = 0; i < count; i++)
        if (tasks[i].key->pending && derive_from_samples(deriver, &tasks[i], &samples, place++, err) < 0)
            return -1;
    return 0;
}

static int parse_records(struct jt_job_key *key, struct jt_error *err)
{
    for (size_t i = 0; i < key->stored_count; i++)
        if (jt_stored_record_parse(&key->stored[i], &key->records, err) < 0)
            return -1;
    return 0;
}

/* NULL if no node saw any of the keys. */
static struct jt_stored_runs *open_observed_runs(const struct task *tasks, size_t count, struct jt_db *db)
{
    jt_auto(jt_key_params) keys = { 0 };
    for (size_t i = 0; i < count; i++)
        if (tasks[i].key->observed)
            jt_key_params_add(&keys, tasks[i].key);
    return keys.count ? jt_stored_runs_open(&keys, db) : NULL;
}

/* Derives the observed keys from what was measured before. Those that need their samples stay pending. */
static int derive_from_runs(struct jt_deriver *deriver, const struct task *tasks, size_t count,
                            struct jt_stored_runs *reader, struct jt_error *err)
{
    for (const struct task *task = tasks; task < tasks + count; task++) {
        if (!task->key->observed)
            continue;
        jt_auto(jt_runs) stored = { 0 };
        jt_auto(jt_runs) runs = { 0 };
        if (jt_stored_runs_next(reader, &stored, err) < 0)
            return -1;
        if (jt_rederive_runs(&runs, &stored, &task->key->records, &deriver->policy))
            write_runs(deriver, task, &runs);
    }
    return 0;
}

/* Call this with a shard locked, so that the rates cannot change after they are read. */
static int read_rates(struct jt_deriver *deriver, struct jt_db *db, struct jt_error *err)
{
    struct jt_rate_book *book = &deriver->rates;
    return jt_rate_book_take(book, jt_site_rates(db, book->versions[book->count - 1].version, err), err);
}

int jt_derive_keys(struct jt_deriver *deriver, struct jt_job_keys *keys, enum jt_derive_cause cause,
                   struct jt_db *db, struct jt_error *err)
{
    g_autofree struct task *tasks = jt_alloc(keys->count, sizeof *tasks);
    size_t count = 0;
    jt_auto(jt_key_params) old = { 0 };
    bool just_stored = cause == JT_CAUSE_STORED;
    for (size_t k = 0; k < keys->count; k++) {
        struct jt_job_key *key = &keys->items[k];
        if (!key->pending || (just_stored && (key->observed || !key->records.count)))
            continue;
        if (!just_stored && parse_records(key, err) < 0)
            return -1;
        bool is_new = just_stored && !key->stored_count;
        tasks[count++] = (struct task){ key, is_new ? -1 : (ssize_t)old.count };
        if (!is_new)
            jt_key_params_add(&old, key);
    }
    if (!count)
        return 0;
    if (read_rates(deriver, db, err) < 0)
        return -1;
    g_autoptr(jt_stored_runs) stored = cause == JT_CAUSE_RULES ? open_observed_runs(tasks, count, db) : NULL;
    if (jt_writer_begin(deriver->writer, &old, db, err) < 0)
        return -1;
    if (stored && derive_from_runs(deriver, tasks, count, stored, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (!tasks[i].key->observed)
            derive_key(deriver, &tasks[i], &(struct jt_observations){ 0 });
    if (derive_observed(deriver, tasks, count, db, err) < 0)
        return -1;
    return jt_writer_send(deriver->writer, db, err);
}

bool jt_is_due_to_facts(const struct jt_error *err)
{
    return err->errnum == EINVAL || err->errnum == ENOTSUP || err->errnum == ERANGE;
}
