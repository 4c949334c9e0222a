/* From each job key's records to its runs, charges, days and ledger entries, each set against what is stored. Every
 * step starts from the recomputed one before it, so one fault gives one item. */
#include "accounting/read/audit/checks.h"
#include "accounting/read/audit/ledger_check.h"
#include "lib/base/number.h"
#include "model/run/days.h"
#include "model/run/merge.h"

extern const char jt_sql_audit_books[];

/* One row of audit_books.sql, while it is checked. */
struct books {
    struct jt_auditor *auditor;
    const json_t *key;
    struct jt_sched_records records; /* merged; one that has found its run is emptied */
    json_t *days;                    /* the stored ones that no run has claimed yet */
    json_t *balances;
};

static struct jt_audit_subject subject_of_key(const struct books *books)
{
    return (struct jt_audit_subject){ jt_row_text(books->key, "cluster"), jt_row_text(books->key, "raw_id") };
}

static struct jt_sched_record *record_of(struct books *books, const struct jt_sched_record *said)
{
    for (size_t i = 0; i < books->records.count; i++) {
        struct jt_sched_record *record = &books->records.items[i];
        if (record->started_at == said->started_at && record->submitted_at == said->submitted_at)
            return record;
    }
    return NULL;
}

/* Leaves the scheduler's word in run. */
static void take_record(struct books *books, struct jt_run *run, struct jt_buffer *causes)
{
    if (jt_text_equal(run->record.source, JT_SOURCE_COLLECTOR))
        return;
    struct jt_sched_record *record = record_of(books, &run->record);
    if (!record) {
        jt_buffer_puts(causes, "no record has its start and submit time");
        return;
    }
    if (jt_fields_compare(jt_sched_record_fields, &run->record, record) != 0) {
        json_t *stored = jt_fields_to_json(jt_sched_record_fields, &run->record, json_object());
        json_t *right = jt_fields_to_json(jt_sched_record_fields, record, json_object());
        jt_rows_contrast(causes, stored, right);
        json_decref(stored);
        json_decref(right);
        jt_fields_free(jt_sched_record_fields, &run->record);
        jt_fields_fill(jt_sched_record_fields, &run->record, record);
    }
    jt_fields_free(jt_sched_record_fields, record);
}

/* Leaves the right answer in run. */
static void check_booking(struct jt_run *run, struct jt_buffer *causes)
{
    bool due = jt_run_is_chargeable(run);
    if (run->booked != due)
        jt_buffer_puts(jt_next_cause(causes), due ? "it is final, but not booked" : "it is booked, but not final");
    run->booked = due;
}

static json_t *charge_row(const struct jt_charge *charge)
{
    return json_pack("{sI so so sI}", "rate_version", (json_int_t)charge->rate_version, "core_us",
                     jt_known(charge->core_us) ? json_integer(charge->core_us) : json_null(), "charged_us",
                     jt_known(charge->charged_us) ? json_integer(charge->charged_us) : json_null(), "parts",
                     (json_int_t)charge->part_count);
}

/* Leaves the right charge in run. */
static void check_charge(struct books *books, struct jt_run *run, struct jt_audit_subject subject)
{
    struct jt_charge right;
    struct jt_buffer causes = { 0 };
    jt_audit_price(books->auditor, &run->record, &right);
    json_t *is = charge_row(&run->charge), *should = charge_row(&right);
    for (size_t p = 0; json_equal(is, should) && p < right.part_count; p++) {
        if (jt_fields_compare(jt_part_fields, &run->charge.parts[p], &right.parts[p]) == 0)
            continue;
        jt_fields_to_json(jt_part_fields, &run->charge.parts[p], is);
        jt_fields_to_json(jt_part_fields, &right.parts[p], should);
    }
    jt_rows_contrast(&causes, is, should);
    int64_t charged = jt_or(run->charge.charged_us, 0), due = jt_or(right.charged_us, 0);
    if (causes.size)
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_CHARGE, subject, charged - due,
                     "it is charged %.12g h, and its record and rates give %.12g h: %s",
                     (double)charged / JT_US_PER_HOUR, (double)due / JT_US_PER_HOUR, causes.data);
    else if (!run->provisional && jt_known(run->record.cpus) && !jt_known(right.charged_us))
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_CHARGE, subject, JT_UNKNOWN,
                     "it is not charged, since its record and rates give more than a ledger entry can hold");
    json_decref(is);
    json_decref(should);
    jt_buffer_free(&causes);
    jt_charge_free(&run->charge);
    run->charge = right;
}

/* Moves a run's rows out of the stored days. */
static json_t *claim_days(struct books *books, int64_t ordinal)
{
    json_t *own = json_array(), *rest = json_array(), *day;
    size_t i;
    json_array_foreach (books->days, i, day)
        json_array_append(jt_row_number(day, "ordinal") == ordinal ? own : rest, day);
    json_decref(books->days);
    books->days = rest;
    return own;
}

static int64_t charged_in(const json_t *days)
{
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(days); i++)
        sum = jt_add(sum, jt_row_number(json_array_get(days, i), "charged_us"));
    return sum;
}

/* Both lists are in the order of part, then day. */
static void check_days(struct books *books, int64_t ordinal, const json_t *right, struct jt_audit_subject subject)
{
    json_t *stored = claim_days(books, ordinal);
    struct jt_buffer causes = { 0 };
    const char *day = NULL;
    size_t count = json_array_size(right);
    if (json_array_size(stored) != count)
        jt_buffer_printf(&causes, "it has %zu rows, not %zu", json_array_size(stored), count);
    for (size_t i = 0; !causes.size && i < count; i++) {
        day = jt_row_text(json_array_get(right, i), "day");
        jt_rows_contrast(&causes, json_array_get(stored, i), json_array_get(right, i));
    }
    if (causes.size)
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_DAYS, subject, charged_in(stored) - charged_in(right),
                     "its split by day is wrong%s%s: %s", day ? " on " : "", day ? day : "", causes.data);
    jt_buffer_free(&causes);
    json_decref(stored);
}

static void check_run(struct books *books, struct jt_run *run, struct jt_audit_subject subject)
{
    struct jt_buffer causes = { 0 };
    take_record(books, run, &causes);
    check_charge(books, run, subject);
    check_booking(run, &causes);
    if (causes.size)
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_RUN, subject, run->charge.charged_us,
                     "the run does not follow from its stored records: %s", causes.data);
    jt_buffer_free(&causes);

    json_t *days = jt_run_days(run, books->auditor->zone);
    check_days(books, run->ordinal, days, subject);
    if (run->booked)
        jt_balances_owe(books->balances, run, days);
    json_decref(days);
}

static void read_and_check_run(struct books *books, const json_t *stored)
{
    struct jt_runs runs = { 0 };
    struct jt_error problem;
    json_t *row = json_object_get(stored, "run");
    json_object_set(row, "by_node", json_object_get(stored, "by_node"));
    struct jt_run *run = jt_runs_push(&runs);
    if (jt_run_from_row(run, row, &problem) == 0)
        check_run(books, run, jt_audit_subject_of(row));
    else
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_RUN, jt_audit_subject_of(row), JT_UNKNOWN,
                     "the run cannot be read: %s", problem.text);
    jt_audit_count(books->auditor->report, "runs", 1);
    jt_runs_free(&runs);
}

static void read_records(struct books *books)
{
    size_t i;
    const json_t *said;
    struct jt_error problem;
    json_array_foreach (json_object_get(books->key, "statements"), i, said) {
        struct jt_sched_record *record = jt_sched_records_push(&books->records);
        if (jt_fields_from_json(jt_sched_record_fields, record, said, &problem) == 0 &&
            jt_sched_record_check(record, &problem) == 0)
            continue;
        jt_audit_add(books->auditor->report, JT_AUDIT_WRONG_RUN, subject_of_key(books), JT_UNKNOWN,
                     "a stored record cannot be read: %s", problem.text);
        jt_fields_free(jt_sched_record_fields, record);
        books->records.count--;
    }
    jt_sched_records_merge(&books->records);
}

static void report_unclaimed(struct books *books)
{
    json_t *report = books->auditor->report;
    for (size_t i = 0; i < books->records.count; i++) {
        const struct jt_sched_record *record = &books->records.items[i];
        if (!record->raw_id)
            continue;
        struct jt_charge charge;
        jt_audit_price(books->auditor, record, &charge);
        jt_audit_add(
            report, JT_AUDIT_WRONG_RUN,
            (struct jt_audit_subject){ record->cluster, record->job_id, jt_time_format(record->started_at).text },
            charge.charged_us, "the scheduler's record is stored, but its run is missing");
        jt_charge_free(&charge);
    }
    if (json_array_size(books->days))
        jt_audit_add(report, JT_AUDIT_WRONG_DAYS, subject_of_key(books), charged_in(books->days),
                     "its split by day has rows that belong to no run, such as one on %s",
                     jt_row_text(json_array_get(books->days, 0), "day"));
}

static int check_key(void *context, const json_t *key, struct jt_error *err)
{
    (void)err;
    struct books books = {
        .auditor = context, .key = key, .days = json_incref(json_object_get(key, "days")), .balances = json_object()
    };
    size_t i;
    const json_t *stored;
    read_records(&books);
    json_array_foreach (json_object_get(key, "runs"), i, stored)
        read_and_check_run(&books, stored);
    report_unclaimed(&books);
    jt_balances_check(books.balances, key, books.auditor->report);
    jt_sched_records_free(&books.records);
    json_decref(books.days);
    json_decref(books.balances);
    return 0;
}

int jt_audit_books(struct jt_auditor *auditor, struct jt_error *err)
{
    return jt_rows_visit(auditor->db, jt_sql_audit_books, JT_NO_PARAMS, check_key, auditor, err);
}
