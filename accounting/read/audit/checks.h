/* checks.h: the parts of an audit. Each leaves out the job keys that wait to be settled. */
#pragma once

#include "accounting/read/audit/audit.h"
#include "accounting/read/audit/rows.h"
#include "model/charge/charge.h"

struct jt_auditor {
    struct jt_db *db;
    struct jt_rate_book rates;
    GTimeZone *zone;
    json_t *report;
};

int jt_audit_books(struct jt_auditor *auditor, struct jt_error *err);
int jt_audit_against(struct jt_auditor *auditor, const struct jt_audit_dump *dump, struct jt_error *err);
int jt_audit_loose_ends(struct jt_auditor *auditor, struct jt_error *err);
int jt_audit_sums(struct jt_auditor *auditor, struct jt_error *err); /* of all job keys */
int jt_audit_hosts(struct jt_auditor *auditor, struct jt_error *err);

/* What the stored rates make of a record. The caller frees the charge. */
void jt_audit_price(const struct jt_auditor *auditor, const struct jt_sched_record *record,
                    struct jt_charge *charge);
