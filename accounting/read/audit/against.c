/* Compares a scheduler's dump with the stored runs, a batch at a time. A read-only transaction cannot hold the dump
 * in a table, so a 64-bit hash of each matched run is kept in memory. */
#include <inttypes.h>

#include "accounting/read/audit/audit.h"
#include "accounting/read/audit/checks.h"
#include "accounting/read/audit/stored_ids.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_audit_expected[];

enum { BATCH = 1000 };

static void *hash_of(const json_t *stored)
{
    return GSIZE_TO_POINTER(jt_row_number(stored, "hash")); /* NOLINT(performance-no-int-to-ptr) */
}

/* What the dump leaves out is taken from the stored run, which may be NULL. */
static int64_t price(const struct jt_audit *audit, const json_t *dumped, const json_t *stored)
{
    json_auto_t *merged = stored ? json_copy((json_t *)stored) : json_object();
    json_object_update(merged, (json_t *)dumped);
    jt_auto(jt_sched_records) records = { 0 };
    struct jt_error unreadable;
    if (jt_fields_from_json(jt_sched_record_fields, jt_sched_records_push(&records), merged, &unreadable) < 0)
        return JT_UNKNOWN;
    jt_auto(jt_charge) charge = { 0 };
    jt_audit_price(audit, records.items, &charge);
    return charge.charged_us;
}

static void add_once(struct jt_audit *audit, const char *kind, const json_t *dumped, int64_t at_stake_us,
                     const char *cause)
{
    struct jt_audit_subject subject = jt_audit_subject_of(dumped);
    g_autofree char *key =
        jt_format("%s %s %s %s", subject.cluster, jt_row_text(dumped, "raw_id"), subject.start, cause);
    if (!json_object_get(audit->reported, key))
        jt_audit_add(audit, kind, subject, at_stake_us, "%s (line %" PRId64 ")", cause,
                     jt_row_number(dumped, "line"));
    json_object_set_new(audit->reported, key, json_true());
}

static void add_missing(struct jt_audit *audit, const json_t *dumped, struct jt_nearest_run nearest)
{
    g_autofree char *cause = NULL;
    if (!nearest.run)
        cause = jt_strdup("the dump has this run, but no run of the job is stored");
    else if (!nearest.same)
        cause = jt_format("the dump has this run, but the nearest stored one started at %s",
                          jt_time_format(jt_row_time(nearest.run, "started_at")).text);
    else
        cause = jt_strdup("the run has ended in the dump, but its final record is not stored");
    add_once(audit, "missing_here", dumped, price(audit, dumped, NULL), cause);
}

static bool names_another(const json_t *dumped, const json_t *stored, const char *key)
{
    return jt_row_text(dumped, key) && !jt_text_equal(jt_row_text(dumped, key), jt_row_text(stored, key));
}

static void add_differences(struct jt_audit *audit, const json_t *dumped, const json_t *stored)
{
    jt_auto(jt_buffer) causes = { 0 };
    jt_audit_contrast_dump(&causes, stored, dumped);
    if (!causes.size)
        return;
    int64_t due = jt_or(price(audit, dumped, stored), 0);
    int64_t charged = jt_or(jt_row_number(stored, "charged_us"), 0);
    bool other_payer = names_another(dumped, stored, "user") || names_another(dumped, stored, "account");
    int64_t at_stake = other_payer ? jt_max(due, charged) : due - charged;
    add_once(audit, "differs_from_dump", dumped, at_stake, causes.data);
}

/* A run that a change or a correction has altered is meant to differ from its record. For such a run it is enough
 * that the dump's record is stored, because charges.c checks the run against the stored records. */
static bool is_stored(const struct jt_stored_id *id, const json_t *dumped)
{
    size_t i;
    const json_t *record;
    json_array_foreach (jt_stored_id_records_like(id, dumped), i, record) {
        jt_auto(jt_buffer) causes = { 0 };
        jt_audit_contrast_dump(&causes, record, dumped);
        if (jt_row_text(dumped, "event") || !causes.size)
            return true;
    }
    return false;
}

static void compare(struct jt_audit *audit, const json_t *dumped)
{
    const struct jt_stored_id *id = jt_stored_id_of(audit->stored, dumped);
    struct jt_nearest_run nearest = jt_stored_id_nearest(id, dumped);
    json_auto_t *overlapped = jt_stored_id_overlapped(id, dumped);
    if (nearest.same)
        g_hash_table_add(audit->mentioned, hash_of(nearest.run));
    for (size_t i = 0; i < json_array_size(overlapped); i++)
        g_hash_table_add(audit->mentioned, hash_of(json_array_get(overlapped, i)));
    if (jt_stored_id_is_pending(id) || is_stored(id, dumped))
        return;
    if (jt_row_text(dumped, "event"))
        add_once(audit, "missing_here", dumped, JT_UNKNOWN,
                 "the dump has a suspension, resumption, release or requeue at this time, which is not stored");
    if (!json_object_get(dumped, "ended_at"))
        return;
    if (nearest.same && !json_is_true(json_object_get(nearest.run, "provisional")))
        add_differences(audit, dumped, nearest.run);
    else
        add_missing(audit, dumped, nearest);
}

static int compare_batch(struct jt_audit *audit, struct jt_error *err)
{
    if (jt_stored_ids_read(audit->stored, audit->batch, audit->db, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(audit->batch); i++)
        compare(audit, json_array_get(audit->batch, i));
    json_array_clear(audit->batch);
    return 0;
}

static void widen_span(json_t *spans, const struct jt_sched_record *run)
{
    const json_t *span = json_object_get(spans, run->cluster);
    json_int_t first_end = jt_min(jt_row_number(span, "first_end"), run->ended_at);
    json_int_t last_end = jt_max(jt_row_number(span, "last_end"), run->ended_at);
    json_int_t last_start = jt_max(jt_row_number(span, "last_start"), run->started_at);
    json_t *wider = json_pack("{sI sI sI}", "first_end", first_end, "last_end", last_end, "last_start", last_start);
    json_object_set_new(spans, run->cluster, wider);
}

int jt_audit_compare(struct jt_audit *audit, const struct jt_sched_record *record, int64_t line,
                     struct jt_error *err)
{
    json_t *dumped = json_pack("{sI}", "line", (json_int_t)line);
    json_array_append_new(audit->batch, jt_fields_to_json(jt_sched_record_fields, record, dumped));
    if (jt_known(record->ended_at)) {
        widen_span(audit->spans, record);
        jt_json_tally(audit->report, "dump_runs", !record->event);
    }
    return json_array_size(audit->batch) < BATCH ? 0 : compare_batch(audit, err);
}

static int find_unmentioned(struct jt_audit *audit, struct jt_error *err)
{
    g_autofree char *spans = json_dumps(audit->spans, JSON_COMPACT);
    g_autoptr(jt_result) result = jt_db_cursor(audit->db, jt_sql_audit_expected, JT_PARAMS(spans));
    json_t *stored;
    while (jt_result_next_json(result, &stored))
        if (!g_hash_table_contains(audit->mentioned, hash_of(stored)))
            jt_audit_add(audit, "missing_in_dump", jt_audit_subject_of(stored), jt_row_number(stored, "charged_us"),
                         "this run is stored from %s, and lies within the dump's time, but is not in it",
                         jt_row_text(stored, "source"));
    return jt_result_end(result, err);
}

int jt_audit_end_dump(struct jt_audit *audit, const char *name, int64_t unusable, struct jt_error *err)
{
    if (compare_batch(audit, err) < 0 || find_unmentioned(audit, err) < 0)
        return -1;
    jt_json_tally(audit->report, "dump_runs", 0); /* the count is null only when there is no dump */
    if (unusable)
        jt_audit_add(audit, "unusable_in_dump", (struct jt_audit_subject){ 0 }, JT_UNKNOWN,
                     "%" PRId64 " of the records in %s cannot be used, and were not compared", unusable, name);
    return 0;
}
