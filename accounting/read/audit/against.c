/* A scheduler's dump, set against the stored runs a batch at a time. Of a run that agrees, only a 64-bit mark is
 * kept: a read-only transaction cannot hold the dump in a table. */
#include <inttypes.h>
#include <stdlib.h>

#include "accounting/read/audit/checks.h"
#include "accounting/read/audit/differences.h"
#include "ingest/store/renaming.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_audit_match[], jt_sql_audit_expected[];

enum { BATCH = 1000 };

struct comparison {
    struct jt_auditor *auditor;
    json_t *batch;         /* statements, each with its "line" */
    json_t *spans;         /* by cluster: see audit_expected.sql */
    json_t *reported;      /* a set, since a dump may repeat a run */
    GHashTable *mentioned; /* the marks of the stored runs that the dump has */
    const struct jt_pseudonyms *departed;
};

static void *mark_of(const json_t *stored)
{
    return GSIZE_TO_POINTER(jt_row_number(stored, "mark")); /* NOLINT(performance-no-int-to-ptr) */
}

/* What the dump leaves out is taken from the stored run, which may be NULL. */
static int64_t price(const struct comparison *comparison, const json_t *dumped, const json_t *stored)
{
    struct jt_sched_record record;
    struct jt_charge charge = { .charged_us = JT_UNKNOWN };
    struct jt_error unreadable;
    json_t *merged = stored ? json_copy((json_t *)stored) : json_object();
    json_object_update(merged, (json_t *)dumped);
    jt_fields_init(jt_sched_record_fields, &record);
    if (jt_fields_from_json(jt_sched_record_fields, &record, merged, &unreadable) == 0)
        jt_audit_price(comparison->auditor, &record, &charge);
    int64_t charged_us = charge.charged_us;
    jt_charge_free(&charge);
    jt_fields_free(jt_sched_record_fields, &record);
    json_decref(merged);
    return charged_us;
}

static void add_once(struct comparison *comparison, enum jt_audit_kind kind, const json_t *dumped,
                     int64_t at_stake_us, const char *cause)
{
    struct jt_audit_subject subject = jt_audit_subject_of(dumped);
    char *key = jt_format("%s %s %s %s", subject.cluster, jt_row_text(dumped, "raw_id"), subject.start, cause);
    if (!json_object_get(comparison->reported, key))
        jt_audit_add(comparison->auditor->report, kind, subject, at_stake_us, "%s (line %" PRId64 ")", cause,
                     jt_row_number(dumped, "line"));
    json_object_set_new(comparison->reported, key, json_true());
    free(key);
}

/* nearest is the stored run of that id which started nearest to it, or null. */
static void add_missing(struct comparison *comparison, const json_t *dumped, const json_t *nearest)
{
    char *cause;
    if (json_is_null(nearest))
        cause = jt_strdup("the dump has this run, but no run of the job is stored");
    else if (!json_is_true(json_object_get(nearest, "same")))
        cause = jt_format("the dump has this run, but the nearest stored one started at %s",
                          jt_time_format(jt_row_time(nearest, "started_at")).text);
    else
        cause = jt_strdup("the run has ended in the dump, but its final record is not stored");
    add_once(comparison, JT_AUDIT_MISSING_HERE, dumped, price(comparison, dumped, NULL), cause);
    free(cause);
}

/* A stored run that an event or a correction has changed is rightly not what its record says. So there the record
 * is looked for among the stored ones; the check of the books leads from those to the run. */
static bool is_among(const json_t *statements, const json_t *dumped)
{
    const char *event = jt_row_text(dumped, "event");
    bool found = false;
    for (size_t i = 0; !found && i < json_array_size(statements); i++) {
        const json_t *record = json_array_get(statements, i);
        struct jt_buffer causes = { 0 };
        if (!jt_text_equal(jt_row_text(record, "event"), event))
            continue;
        jt_differences(&causes, record, dumped);
        found = event ? jt_row_time(record, "start_stamp") == jt_row_time(dumped, "start_stamp") : !causes.size;
        jt_buffer_free(&causes);
    }
    return found;
}

static void compare(struct comparison *comparison, const json_t *dumped, const json_t *match)
{
    const json_t *stored = json_object_get(match, "nearest");
    bool same = json_is_true(json_object_get(stored, "same"));
    if (same)
        g_hash_table_add(comparison->mentioned, mark_of(stored));
    const json_t *changed = json_object_get(match, "changed"), *touched = json_object_get(changed, "runs");
    for (size_t i = 0; i < json_array_size(touched); i++)
        g_hash_table_add(comparison->mentioned, mark_of(json_array_get(touched, i)));
    if (json_is_true(json_object_get(match, "pending")) || is_among(json_object_get(changed, "statements"), dumped))
        return;
    if (jt_row_text(dumped, "event"))
        add_once(comparison, JT_AUDIT_MISSING_HERE, dumped, JT_UNKNOWN,
                 "the dump has a suspension, resumption, release or requeue at this time, which is not stored");
    if (!json_object_get(dumped, "ended_at"))
        return;
    if (!same || json_is_true(json_object_get(stored, "provisional"))) {
        add_missing(comparison, dumped, stored);
        return;
    }
    struct jt_buffer causes = { 0 };
    jt_differences(&causes, stored, dumped);
    if (causes.size) {
        int64_t due = jt_or(price(comparison, dumped, stored), 0);
        int64_t charged = jt_or(jt_row_number(stored, "charged_us"), 0);
        bool other_payer = false;
        for (const char *const *key = (const char *const[]){ "user", "account", NULL }; *key; key++)
            other_payer |=
                jt_row_text(dumped, *key) && !jt_text_equal(jt_row_text(dumped, *key), jt_row_text(stored, *key));
        add_once(comparison, JT_AUDIT_DIFFERS_FROM_DUMP, dumped, other_payer ? jt_max(due, charged) : due - charged,
                 causes.data);
    }
    jt_buffer_free(&causes);
}

static int compare_batch(struct comparison *comparison, struct jt_error *err)
{
    json_t *matches = jt_db_rows_for(comparison->auditor->db, jt_sql_audit_match, comparison->batch, err);
    int result = matches ? 0 : -1;
    for (size_t i = 0; i < json_array_size(matches); i++)
        compare(comparison, json_array_get(comparison->batch, i), json_array_get(matches, i));
    json_array_clear(comparison->batch);
    json_decref(matches);
    return result;
}

static void widen_span(json_t *spans, const struct jt_sched_record *run)
{
    const json_t *span = json_object_get(spans, run->cluster);
    json_object_set_new(spans, run->cluster,
                        json_pack("{sI sI sI}", "first_end",
                                  (json_int_t)jt_min(jt_row_number(span, "first_end"), run->ended_at), "last_end",
                                  (json_int_t)jt_max(jt_row_number(span, "last_end"), run->ended_at), "last_start",
                                  (json_int_t)jt_max(jt_row_number(span, "last_start"), run->started_at)));
}

static int take_run(void *context, struct jt_sched_record *run, int64_t line, struct jt_error *err)
{
    struct comparison *comparison = context;
    struct jt_sched_record record;
    jt_fields_init(jt_sched_record_fields, &record);
    jt_fields_fill(jt_sched_record_fields, &record, run);
    int renamed = jt_rename_sched_record(comparison->departed, &record, err);
    json_array_append_new(comparison->batch, jt_fields_to_json(jt_sched_record_fields, &record,
                                                               json_pack("{sI}", "line", (json_int_t)line)));
    jt_fields_free(jt_sched_record_fields, &record);
    if (renamed < 0)
        return -1;
    if (jt_known(run->ended_at))
        widen_span(comparison->spans, run);
    return json_array_size(comparison->batch) < BATCH ? 0 : compare_batch(comparison, err);
}

static int expect_run(void *context, const json_t *stored, struct jt_error *err)
{
    (void)err;
    struct comparison *comparison = context;
    if (!g_hash_table_contains(comparison->mentioned, mark_of(stored)))
        jt_audit_add(comparison->auditor->report, JT_AUDIT_MISSING_IN_DUMP, jt_audit_subject_of(stored),
                     jt_row_number(stored, "charged_us"),
                     "this run is stored from %s, and lies within the dump's time, but is not in it",
                     jt_row_text(stored, "source"));
    return 0;
}

static int find_unmentioned(struct comparison *comparison, struct jt_error *err)
{
    char *spans = json_dumps(comparison->spans, JSON_COMPACT);
    int result = jt_rows_visit(comparison->auditor->db, jt_sql_audit_expected, JT_PARAMS(spans), expect_run,
                               comparison, err);
    free(spans);
    return result;
}

int jt_audit_against(struct jt_auditor *auditor, const struct jt_audit_dump *dump, struct jt_error *err)
{
    struct comparison comparison = { auditor,
                                     json_array(),
                                     json_object(),
                                     json_object(),
                                     g_hash_table_new(NULL, NULL),
                                     jt_pseudonyms_read(auditor->db, err) };
    struct jt_import_counts counts = { 0 };
    const struct jt_read_options options = { .zone = dump->zone ? dump->zone : auditor->zone,
                                             .cluster = dump->cluster,
                                             .columns = dump->columns,
                                             .on_run = take_run,
                                             .context = &comparison };
    g_autoptr(jt_input) input = comparison.departed ? jt_input_open(dump->path, dump->encoding, err) : NULL;
    bool failed = !input || jt_read_input(input, &options, &counts, err) < 0 ||
                  compare_batch(&comparison, err) < 0 || find_unmentioned(&comparison, err) < 0;
    jt_audit_count(auditor->report, "dump_runs", counts.finished);
    if (counts.set_aside)
        jt_audit_add(auditor->report, JT_AUDIT_UNUSABLE_IN_DUMP, (struct jt_audit_subject){ 0 }, JT_UNKNOWN,
                     "%" PRId64 " of the records in %s cannot be used, and were not compared", counts.set_aside,
                     dump->path);
    json_decref(comparison.batch);
    json_decref(comparison.spans);
    json_decref(comparison.reported);
    g_hash_table_destroy(comparison.mentioned);
    return failed ? -1 : 0;
}
