#include "accounting/read/audit/items.h"

#include <glib.h>
#include <stdlib.h>

#include "accounting/read/audit/rows.h"
#include "lib/base/number.h"
#include "model/charge/charge.h"

/* Scripts rely on the names, so they never change. */
static const struct {
    const char *name;
    bool discrepancy; /* or else a note */
} kinds[JT_AUDIT_KIND_COUNT] = {
    [JT_AUDIT_CANNOT_SETTLE] = { "cannot_settle", true },
    [JT_AUDIT_WRONG_RUN] = { "wrong_run", true },
    [JT_AUDIT_WRONG_CHARGE] = { "wrong_charge", true },
    [JT_AUDIT_WRONG_DAYS] = { "wrong_days", true },
    [JT_AUDIT_WRONG_LEDGER] = { "wrong_ledger", true },
    [JT_AUDIT_WRONG_SUMS] = { "wrong_sums", true },
    [JT_AUDIT_MISSING_HERE] = { "missing_here", true },
    [JT_AUDIT_MISSING_IN_DUMP] = { "missing_in_dump", true },
    [JT_AUDIT_DIFFERS_FROM_DUMP] = { "differs_from_dump", true },
    [JT_AUDIT_UNUSABLE_IN_DUMP] = { "unusable_in_dump", true },
    [JT_AUDIT_RUNAWAY] = { "runaway", true },
    [JT_AUDIT_SAMPLES_WITHOUT_RUN] = { "samples_without_run", true },
    [JT_AUDIT_APU_NOT_CHARGED] = { "apu_not_charged", true },
    [JT_AUDIT_OVERSPENT] = { "overspent", true },
    [JT_AUDIT_OVER_REFUNDED] = { "over_refunded", true },
    [JT_AUDIT_COUNTED_TWICE] = { "counted_twice", true },
    [JT_AUDIT_RUN_WITHOUT_SAMPLES] = { "run_without_samples", false },
    [JT_AUDIT_HOST_OVERALLOCATED] = { "host_overallocated", false },
    [JT_AUDIT_CORRECTED] = { "corrected", false },
};

struct jt_audit_subject jt_audit_subject_of(const json_t *row)
{
    return (struct jt_audit_subject){ jt_row_text(row, "cluster"), jt_row_text(row, "job_id"),
                                      jt_row_text(row, "started_at"), jt_row_text(row, "host") };
}

json_t *jt_audit_report_new(void)
{
    return json_pack("{si sn si si si s[]}", "runs", 0, "dump_runs", "pending_jobs", 0, "discrepancies", 0, "notes",
                     0, "items");
}

void jt_audit_count(json_t *report, const char *key, int64_t more)
{
    json_object_set_new(report, key, json_integer(json_integer_value(json_object_get(report, key)) + more));
}

void jt_audit_add(json_t *report, enum jt_audit_kind kind, struct jt_audit_subject subject, int64_t at_stake_us,
                  const char *fmt, ...)
{
    va_list arguments;
    va_start(arguments, fmt);
    char *written = g_strdup_vprintf(fmt, arguments), *message = jt_text_utf8(written);
    va_end(arguments);

    int64_t start = subject.start ? jt_time_parse(subject.start) : JT_UNKNOWN;
    json_t *item =
        json_pack("{ss sb ss? ss? so ss? so ss}", "kind", kinds[kind].name, "discrepancy", kinds[kind].discrepancy,
                  "cluster", subject.cluster, "job_id", subject.job_id, "start",
                  jt_known(start) ? json_string(jt_time_format(start).text) : json_null(), "host", subject.host,
                  "at_stake_hours",
                  jt_known(at_stake_us) ? json_real((double)llabs(at_stake_us) / JT_US_PER_HOUR) : json_null(),
                  "message", message);
    json_array_append_new(json_object_get(report, "items"), item);
    jt_audit_count(report, kinds[kind].discrepancy ? "discrepancies" : "notes", 1);
    free(message);
    g_free(written);
}
