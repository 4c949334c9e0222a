/* audit_document.h: the audit of the charges and of the grants, as one document. */
#pragma once

#include "accounting/read/audit/audit.h"

/* NULL on failure. */
json_t *jt_audit_document(struct jt_db *db, const struct jt_audit_dump *dump, struct jt_error *err);
