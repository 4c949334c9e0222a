#include "accounting/write/pseudonymise.h"

#include <errno.h>
#include <inttypes.h>

#include "ingest/derive/queue.h"
#include "ingest/derive/shards.h"
#include "ingest/store/batch.h"
#include "ingest/store/pseudonyms.h"
#include "ingest/store/stored_form.h"
#include "lib/base/identity.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/db/migrate.h"
#include "model/export/dump.h"

extern const char jt_sql_add_pseudonym[], jt_sql_rename_user[], jt_sql_find_sched_records_of_user[],
    jt_sql_find_events_of_user[], jt_sql_find_set_aside_of_user[], jt_sql_read_set_aside[], jt_sql_add_set_aside[],
    jt_sql_find_name_left[], jt_sql_make_name_pattern[], jt_sql_move_import_digests[];

struct work {
    struct jt_db *db;
    const struct jt_settings *settings;
    const struct jt_departure *user;
    const char *pseudonym;
    const struct jt_pseudonyms *all;
    struct jt_batch batch;
    struct jt_buffer old_digests, new_digests; /* arrays, of the scheduler records that were renamed */
    json_t *outcome;
};

static int write_batch(struct work *w, struct jt_error *err)
{
    w->batch.vouched = true;
    int result = jt_batch_write(&w->batch, w->db, err);
    jt_batch_free(&w->batch);
    return result;
}

/* A fact that names the user is deleted, and stored again under its new digest or checksum. */
static int move_sched_record(struct work *w, const json_t *row, struct jt_error *err)
{
    jt_auto(jt_sched_records) records = { 0 };
    jt_auto(jt_sched_records) renamed = { 0 };
    struct jt_sched_record *record = jt_sched_records_push(&records);
    if (jt_fields_from_json(jt_sched_record_fields, record, json_object_get(row, "said"), err) < 0)
        return -1;
    if (json_is_true(json_object_get(row, "only_imported")))
        record->import = JT_EARLIER_IMPORTS;
    int changed = jt_rename_sched_record(w->all, record, &renamed, err);
    if (changed <= 0)
        return changed;
    jt_json_tally(w->outcome, "statements", 1);
    int64_t old_digest = jt_row_number(row, "digest"), new_digest = jt_sched_record_digest(renamed.items);
    if (new_digest != old_digest) {
        jt_array_add(&w->old_digests, old_digest);
        jt_array_add(&w->new_digests, new_digest);
    }
    jt_batch_add_sched_record(&w->batch, renamed.items);
    return jt_db_do(w->db, "DELETE FROM statement WHERE (cluster, raw_id, digest) = ($1, $2, $3)",
                    JT_PARAMS(record->cluster, record->raw_id, JT_NUMBER_PARAM(old_digest)), err);
}

static int move_event(struct work *w, const json_t *row, struct jt_error *err)
{
    const char *owner = jt_row_text(row, "owner");
    size_t size;
    g_autofree guchar *bytes = g_base64_decode(jt_row_text(row, "record"), &size);
    jt_auto(jt_buffer) renamed = { 0 };
    struct jt_record record;
    if (jt_record_read(bytes, size, &record, err) < 0)
        return -1;
    int changed = jt_rename_event(w->all, &record, owner, &renamed, err);
    if (changed <= 0)
        return changed;
    jt_json_tally(w->outcome, "events", 1);
    struct jt_channel from = { "the table event", *owner ? owner : NULL, .cluster = true };
    jt_batch_add_records(&w->batch, renamed.data, renamed.size, &from);
    return jt_db_do(w->db, "DELETE FROM event WHERE (observation_id, at, checksum) = ($1, $2, $3)",
                    JT_PARAMS(jt_row_text(row, "id"), jt_row_text(row, "at"), jt_row_text(row, "checksum")), err);
}

/* The rows are read one at a time, since each may hold a whole file. */
static int rename_set_aside(struct work *w, const json_t *id, struct jt_error *err)
{
    const char *digest = json_string_value(id);
    json_auto_t *rows = jt_db_rows(w->db, jt_sql_read_set_aside, JT_PARAMS(digest), err);
    if (!rows)
        return -1;
    json_t *row = json_array_get(rows, 0);
    json_auto_t *content = json_incref(json_object_get(row, "content"));
    if (!row || !jt_rename_set_aside(w->all, row))
        return 0;
    jt_json_tally(w->outcome, "set_aside", 1);
    if (content == json_object_get(row, "content")) /* the row keeps its digest, and can still be replayed */
        return jt_db_do(w->db, "UPDATE set_aside SET place = $2, reason = $3 WHERE digest = decode($1, 'hex')",
                        JT_PARAMS(digest, jt_row_text(row, "place"), jt_row_text(row, "reason")), err);
    if (jt_db_do(w->db, "DELETE FROM set_aside WHERE digest = decode($1, 'hex')", JT_PARAMS(digest), err) < 0)
        return -1;
    return jt_db_do_for(w->db, jt_sql_add_set_aside, rows, err);
}

static int rename_rows(struct work *w, const char *sql, struct jt_params params,
                       int (*rename_row)(struct work *, const json_t *, struct jt_error *), struct jt_error *err)
{
    g_autoptr(jt_result) result = jt_db_cursor(w->db, sql, params);
    json_t *row;
    while (jt_result_next_json(result, &row)) {
        if (rename_row(w, row, err) < 0)
            return -1;
        if (jt_batch_is_full(&w->batch) && write_batch(w, err) < 0)
            return -1;
    }
    return jt_result_end(result, err);
}

static int rename_facts(struct work *w, struct jt_error *err)
{
    struct jt_params names = JT_PARAMS(w->user->name, w->user->uid, w->pseudonym);
    w->all = jt_pseudonyms_read(w->db, err);
    if (!w->all || rename_rows(w, jt_sql_find_sched_records_of_user, names, move_sched_record, err) < 0)
        return -1;
    if (jt_db_do(w->db, jt_sql_move_import_digests, JT_PARAMS(w->old_digests.data, w->new_digests.data), err) < 0)
        return -1;
    if (rename_rows(w, jt_sql_find_events_of_user, names, move_event, err) < 0 || write_batch(w, err) < 0)
        return -1;
    return rename_rows(w, jt_sql_find_set_aside_of_user, JT_PARAMS(w->user->name, w->user->uid), rename_set_aside,
                       err);
}

/* Nobody else sees the triggers disabled, since they are enabled again within the transaction. */
static int let_history_change(struct jt_db *db, bool may, struct jt_error *err)
{
    for (const struct jt_history *history = jt_histories; history->type; history++) {
        g_autofree char *sql =
            jt_format("ALTER TABLE %s %s TRIGGER append_only", history->table, may ? "DISABLE" : "ENABLE");
        if (jt_db_script(db, sql, err) < 0)
            return -1;
    }
    return 0;
}

/* pattern is a regular expression for the name as a word. */
static int rename_columns(struct work *w, const char *pattern, struct jt_error *err)
{
    if (let_history_change(w->db, true, err) < 0)
        return -1;
    json_auto_t *counts =
        jt_db_row(w->db, jt_sql_rename_user, JT_PARAMS(w->user->name, w->user->uid, w->pseudonym, pattern), err);
    if (!counts)
        return -1;
    json_object_update(w->outcome, counts);
    return let_history_change(w->db, false, err);
}

/* Fails if the query, which takes the pseudonym, names a job. */
static int check_no_job(struct work *w, const char *sql, const char *trouble, const char *hint,
                        struct jt_error *err)
{
    json_auto_t *job = jt_db_row(w->db, sql, JT_PARAMS(w->pseudonym), err);
    if (!json_is_string(job))
        return job ? 0 : -1;
    jt_fail(err, EBUSY, "job %s %s, so nothing was changed", json_string_value(job), trouble);
    return jt_hint(err, "%s", hint);
}

static int check_jobs(struct work *w, struct jt_error *err)
{
    if (check_no_job(w,
                     "SELECT to_json(job_id) FROM run WHERE \"user\" = $1 AND ended_at IS NULL AND "
                     "started_at + elapsed_ms * interval '1 ms' > now() - interval '1 hour' LIMIT 1",
                     "of this user is still running", "Try again when it has ended.", err) < 0)
        return -1;
    return check_no_job(w,
                        "SELECT to_json(job_id) FROM unsettled JOIN run USING (cluster, raw_id, owner) "
                        "WHERE \"user\" = $1 AND failure IS NOT NULL LIMIT 1",
                        "of this user cannot be worked out", "See: jobtally audit", err);
}

static int check_found(const struct work *w, struct jt_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (w->outcome, key, value)
        if (json_integer_value(value))
            return 0;
    jt_fail(err, ENOENT, "%s knows no user \"%s\"", jt_db_label(w->db), w->user->name);
    return jt_hint(err, "The users are shown by: jobtally usage --by user");
}

/* Makes all who derive or store facts wait. The wait for the table is limited, since a backup may hold it. */
static int hold_everyone(struct jt_db *db, struct jt_error *err)
{
    if (jt_schema_check_owner(db, "pseudonymise a user", err) < 0)
        return jt_hint(err, "Connect as the role that ran \"jobtally init\".");
    if (jt_derive_pause(db, err) < 0)
        return -1;
    if (jt_db_script(db, "SET LOCAL lock_timeout = '30s'; LOCK pseudonym; SET LOCAL lock_timeout = 0", err) < 0)
        return jt_hint(err, "If a backup, export, import or audit is running, try again after it.");
    return 0;
}

/* Returns the ledger's last entry after deriving everything that is queued. */
static int64_t derive_queued(struct work *w, struct jt_error *err)
{
    if (jt_derive_within(w->db, w->settings, err) < 0)
        return -1;
    return jt_db_number(w->db, "SELECT coalesce(max(id), 0) FROM ledger", JT_NO_PARAMS, err);
}

static int rename_all(struct work *w, struct jt_error *err)
{
    if (hold_everyone(w->db, err) < 0)
        return -1;
    /* What was queued is posted first, so that any later entry must come from the renaming. */
    int64_t before = derive_queued(w, err);
    if (before < 0)
        return -1;
    json_auto_t *row = jt_db_row(w->db, jt_sql_make_name_pattern, JT_PARAMS(w->user->name), err);
    if (!row)
        return -1;
    const char *pattern = json_string_value(row);
    if (jt_db_do(w->db, jt_sql_add_pseudonym, JT_PARAMS(w->user->name, w->user->uid, w->pseudonym), err) < 0)
        return -1;
    if (rename_columns(w, pattern, err) < 0 || rename_facts(w, err) < 0 || check_found(w, err) < 0)
        return -1;
    int64_t after = derive_queued(w, err);
    if (after < 0 || check_jobs(w, err) < 0)
        return -1;
    if (after != before) {
        jt_fail(err, EINVAL, "the ledger would get new entries, so nothing was changed");
        return jt_hint(err, "See: jobtally audit");
    }
    json_t *left = jt_db_rows(w->db, jt_sql_find_name_left, JT_PARAMS(w->user->name, pattern), err);
    return json_object_set_new(w->outcome, "left", left);
}

json_t *jt_pseudonymise(struct jt_db *db, const struct jt_settings *settings, const struct jt_departure *user,
                        struct jt_error *err)
{
    if (jt_db_begin(db, err) < 0)
        return NULL;
    g_autofree char *pseudonym = jt_format("former-%010" PRIx64, jt_random() >> 24);
    json_auto_t *outcome = json_pack("{ss? si si si}", "pseudonym", user->commits ? pseudonym : NULL, "statements",
                                     0, "events", 0, "set_aside", 0);
    struct work work = { db, settings, user, pseudonym, .outcome = outcome };
    int result = rename_all(&work, err);
    jt_batch_free(&work.batch);
    jt_buffer_free(&work.old_digests);
    jt_buffer_free(&work.new_digests);
    if (user->commits)
        result = jt_db_end(db, result, err);
    else
        jt_db_rollback(db);
    return result < 0 ? NULL : json_incref(outcome);
}
