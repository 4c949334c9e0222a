/* items.h: the audit's document, and the kinds of item in it. docs/audit.md describes both. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum jt_audit_kind {
    JT_AUDIT_CANNOT_SETTLE,
    JT_AUDIT_WRONG_RUN,
    JT_AUDIT_WRONG_CHARGE,
    JT_AUDIT_WRONG_DAYS,
    JT_AUDIT_WRONG_LEDGER,
    JT_AUDIT_WRONG_SUMS,
    JT_AUDIT_MISSING_HERE,
    JT_AUDIT_MISSING_IN_DUMP,
    JT_AUDIT_DIFFERS_FROM_DUMP,
    JT_AUDIT_UNUSABLE_IN_DUMP,
    JT_AUDIT_RUNAWAY,
    JT_AUDIT_SAMPLES_WITHOUT_RUN,
    JT_AUDIT_APU_NOT_CHARGED,
    JT_AUDIT_OVERSPENT,
    JT_AUDIT_OVER_REFUNDED,
    JT_AUDIT_COUNTED_TWICE,
    JT_AUDIT_RUN_WITHOUT_SAMPLES,
    JT_AUDIT_HOST_OVERALLOCATED,
    JT_AUDIT_CORRECTED,
    JT_AUDIT_KIND_COUNT
};

/* What an item is about. Any of them may be NULL; start is in RFC 3339. */
struct jt_audit_subject {
    const char *cluster, *job_id, *start, *host;
};
/* Borrows from a row's "cluster", "job_id", "started_at" and "host". */
struct jt_audit_subject jt_audit_subject_of(const json_t *row);

json_t *jt_audit_report_new(void);
/* at_stake_us may be unknown, and its sign is dropped. */
void jt_audit_add(json_t *report, enum jt_audit_kind kind, struct jt_audit_subject subject, int64_t at_stake_us,
                  const char *fmt, ...) __attribute__((format(printf, 5, 6)));
/* Adds to one of the report's counts. */
void jt_audit_count(json_t *report, const char *key, int64_t more);
