/* audit.h: proves the stored charges and grants, or says where and why they are wrong. It writes nothing.
 * docs/admins/audit.md describes its document. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/sched_record.h"

/* The document of an audit that has no dump to compare with, or NULL. */
json_t *jt_audit_all(struct jt_db *db, struct jt_error *err);

/* The same in steps, with a scheduler's dump. */
typedef struct jt_audit jt_audit;

/* Begins a read-only transaction, in which the caller may run queries too. Borrows db. NULL on failure. */
struct jt_audit *jt_audit_begin(struct jt_db *db, struct jt_error *err);
/* Compares one checked record of the dump, in which departed users already have their pseudonyms. */
int jt_audit_compare(struct jt_audit *audit, const struct jt_sched_record *record, int64_t line,
                     struct jt_error *err);
/* Call this after the dump's last record, with the number of records that could not be read. */
int jt_audit_end_dump(struct jt_audit *audit, const char *name, int64_t unusable, struct jt_error *err);
/* Makes all other checks. Returns the document, or NULL. */
json_t *jt_audit_finish(struct jt_audit *audit, struct jt_error *err);
/* Ends the transaction. */
void jt_audit_free(struct jt_audit *audit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_audit, jt_audit_free)
