/* audit.h: proves the stored charges, or says where and why they are wrong. It writes nothing. */
#pragma once

#include "accounting/read/audit/items.h"
#include "ingest/import/import.h"

struct jt_audit_dump {
    const char *path;              /* NULL for none */
    const char *cluster, *columns; /* may be NULL */
    GTimeZone *zone;               /* NULL for the site's */
    const char *encoding;
};

/* Opens the read-only transaction in which every query sees the same moment. End it with jt_db_end. */
int jt_audit_begin(struct jt_db *db, struct jt_error *err);
/* Adds to a report from jt_audit_report_new, inside that transaction. */
int jt_audit(struct jt_db *db, const struct jt_audit_dump *dump, json_t *report, struct jt_error *err);
