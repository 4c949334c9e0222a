#include "accounting/write/pseudonymise.h"

#include <errno.h>
#include <inttypes.h>

#include "ingest/derive/deriver.h"
#include "ingest/store/batch.h"
#include "ingest/store/renaming.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/db/migrate.h"
#include "lib/db/rows.h"
#include "model/export/dump.h"

extern const char jt_sql_add_pseudonym[], jt_sql_rename_user[], jt_sql_find_statements_of_user[],
    jt_sql_find_events_of_user[], jt_sql_find_set_aside_of_user[], jt_sql_read_set_aside[],
    jt_sql_restore_set_aside[], jt_sql_find_name_left[], jt_sql_make_name_pattern[];

struct work {
    struct jt_db *db;
    const struct jt_settings *settings;
    const struct jt_departure *user;
    char *pseudonym, *word;
    const struct jt_pseudonyms *all;
    struct jt_batch batch;
    json_t *outcome;
};

static void count(struct work *w, const char *key)
{
    json_object_set_new(w->outcome, key, json_integer(json_integer_value(json_object_get(w->outcome, key)) + 1));
}

static int write_batch(struct work *w, struct jt_error *err)
{
    struct jt_stored stored;
    int result = jt_batch_write(&w->batch, w->db, &stored, err);
    json_decref(stored.set_aside);
    jt_batch_free(&w->batch);
    return result;
}

static int visit_statement(void *work, const json_t *row, struct jt_error *err)
{
    struct work *w = work;
    struct jt_sched_record said;
    jt_fields_init(jt_sched_record_fields, &said);
    int result = jt_fields_from_json(jt_sched_record_fields, &said, json_object_get(row, "said"), err);
    if (result == 0 && (result = jt_rename_sched_record(w->all, &said, err)) > 0) {
        count(w, "statements");
        jt_batch_add_sched_record(&w->batch, &said);
        result = jt_db_do(w->db, "DELETE FROM statement WHERE (cluster, raw_id, digest) = ($1, $2, $3)",
                          JT_PARAMS(said.cluster, said.raw_id, jt_row_text(row, "digest")), err);
    }
    jt_fields_free(jt_sched_record_fields, &said);
    return result == 0 && jt_batch_is_full(&w->batch) ? write_batch(w, err) : result;
}

static int visit_event(void *work, const json_t *row, struct jt_error *err)
{
    struct work *w = work;
    struct jt_buffer old = { 0 }, new = { 0 };
    struct jt_record record;
    const char *owner = jt_row_text(row, "owner");
    jt_base64_decode(jt_row_text(row, "record"), &old);
    int result = jt_record_read(old.data, old.size, &record, err);
    if (result == 0 && (result = jt_rename_event(w->all, &record, owner, &new, err)) > 0) {
        count(w, "events");
        jt_batch_add_records(&w->batch, new.data, new.size,
                             &(struct jt_channel){ "the table event", *owner ? owner : NULL, .cluster = true });
        result =
            jt_db_do(w->db, "DELETE FROM event WHERE (observation_id, at, checksum) = ($1, $2, $3)",
                     JT_PARAMS(jt_row_text(row, "id"), jt_row_text(row, "at"), jt_row_text(row, "checksum")), err);
    }
    jt_buffer_free(&old);
    jt_buffer_free(&new);
    return result == 0 && jt_batch_is_full(&w->batch) ? write_batch(w, err) : result;
}

static int store_set_aside(struct work *w, const char *digest, const json_t *row, bool same_content,
                           struct jt_error *err)
{
    count(w, "set_aside");
    if (same_content) /* it can still be replayed */
        return jt_db_do(w->db, "UPDATE set_aside SET place = $2, reason = $3 WHERE digest = decode($1, 'hex')",
                        JT_PARAMS(digest, jt_row_text(row, "place"), jt_row_text(row, "reason")), err);
    if (jt_db_do(w->db, "DELETE FROM set_aside WHERE digest = decode($1, 'hex')", JT_PARAMS(digest), err) < 0)
        return -1;
    return jt_db_do_for(w->db, jt_sql_restore_set_aside, row, err);
}

/* One at a time, since each may be a whole file. */
static int visit_set_aside(void *work, const json_t *digest, struct jt_error *err)
{
    struct work *w = work;
    json_t *rows = jt_db_rows(w->db, jt_sql_read_set_aside, JT_PARAMS(json_string_value(digest)), err);
    json_t *row = json_array_get(rows, 0), *content = json_incref(json_object_get(row, "content"));
    int result = rows ? 0 : -1;
    if (row && jt_rename_set_aside(w->all, row))
        result =
            store_set_aside(w, json_string_value(digest), row, content == json_object_get(row, "content"), err);
    json_decref(content);
    json_decref(rows);
    return result;
}

static int rename_facts(struct work *w, struct jt_error *err)
{
    struct jt_params names = JT_PARAMS(w->user->name, w->user->uid, w->pseudonym);
    if (!(w->all = jt_pseudonyms_read(w->db, err)) ||
        jt_rows_visit(w->db, jt_sql_find_statements_of_user, names, visit_statement, w, err) < 0 ||
        jt_rows_visit(w->db, jt_sql_find_events_of_user, names, visit_event, w, err) < 0 || write_batch(w, err) < 0)
        return -1;
    return jt_rows_visit(w->db, jt_sql_find_set_aside_of_user, JT_PARAMS(w->user->name, w->user->uid),
                         visit_set_aside, w, err);
}

/* Nobody else sees this, since it is undone within the transaction. */
static int let_history_change(struct jt_db *db, bool may, struct jt_error *err)
{
    int result = 0;
    for (const struct jt_history *history = jt_histories; result == 0 && history->type; history++) {
        char *sql = jt_format("ALTER TABLE %s %s TRIGGER append_only", history->table, may ? "DISABLE" : "ENABLE");
        result = jt_db_script(db, sql, err);
        free(sql);
    }
    return result;
}

static int rename_columns(struct work *w, struct jt_error *err)
{
    if (let_history_change(w->db, true, err) < 0)
        return -1;
    json_t *rows =
        jt_db_rows(w->db, jt_sql_rename_user, JT_PARAMS(w->user->name, w->user->uid, w->pseudonym, w->word), err);
    json_object_update(w->outcome, json_array_get(rows, 0));
    json_decref(rows);
    return rows ? let_history_change(w->db, false, err) : -1;
}

/* Fails if the query, which takes the pseudonym, names a job. */
static int check_no_job(struct work *w, const char *sql, const char *trouble, const char *hint,
                        struct jt_error *err)
{
    json_t *rows = jt_db_rows(w->db, sql, JT_PARAMS(w->pseudonym), err);
    const char *job = json_string_value(json_array_get(rows, 0));
    if (job)
        jt_fail(err, EBUSY, "job %s %s, so nothing was changed", job, trouble);
    json_decref(rows);
    return job ? jt_hint(err, "%s", hint) : rows ? 0 : -1;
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

static int64_t last_entry(struct work *w, struct jt_error *err)
{
    return jt_db_number(w->db, "SELECT coalesce(max(id), 0) FROM ledger", JT_NO_PARAMS, err);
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

/* Settlers and writers of facts wait from here on. A backup holds the table for as long as it takes. */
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

static int make_word(struct work *w, struct jt_error *err)
{
    json_t *rows = jt_db_rows(w->db, jt_sql_make_name_pattern, JT_PARAMS(w->user->name), err);
    w->word = jt_strdup(json_string_value(json_array_get(rows, 0)));
    json_decref(rows);
    return w->word ? 0 : -1;
}

static int rename_all(struct work *w, struct jt_error *err)
{
    /* What was waiting is posted first, so that any entry after that comes of the renaming. */
    if (hold_everyone(w->db, err) < 0 || jt_derive_within(w->db, w->settings, err) < 0)
        return -1;
    int64_t before = last_entry(w, err), after = -1;
    if (before < 0 || make_word(w, err) < 0 ||
        jt_db_do(w->db, jt_sql_add_pseudonym, JT_PARAMS(w->user->name, w->user->uid, w->pseudonym), err) < 0 ||
        rename_columns(w, err) < 0 || rename_facts(w, err) < 0 || check_found(w, err) < 0 ||
        jt_derive_within(w->db, w->settings, err) < 0 || check_jobs(w, err) < 0 || (after = last_entry(w, err)) < 0)
        return -1;
    if (after != before) {
        jt_fail(err, EINVAL, "the ledger would get new entries, so nothing was changed");
        return jt_hint(err, "See: jobtally audit");
    }
    json_t *left = jt_db_rows(w->db, jt_sql_find_name_left, JT_PARAMS(w->user->name, w->word), err);
    return json_object_set_new(w->outcome, "left", left);
}

json_t *jt_pseudonymise(struct jt_db *db, const struct jt_settings *settings, const struct jt_departure *user,
                        struct jt_error *err)
{
    struct work w = { db, settings, user, jt_format("former-%010" PRIx64, jt_random() >> 24) };
    w.outcome = json_pack("{ss? si si si}", "pseudonym", user->commits ? w.pseudonym : NULL, "statements", 0,
                          "events", 0, "set_aside", 0);
    int result = jt_db_begin(db, err) < 0 ? -1 : rename_all(&w, err);
    if (result == 0 && !user->commits)
        result = jt_db_script(db, "ROLLBACK", err);
    else
        result = jt_db_end(db, result, err);
    if (result < 0)
        g_clear_pointer(&w.outcome, json_decref);
    jt_batch_free(&w.batch);
    free(w.pseudonym);
    free(w.word);
    return w.outcome;
}
