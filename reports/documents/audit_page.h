/* audit_page.h: an audit's document for a person. Both show only the first items of each kind, so that a flood of
 * one kind does not hide the others. */
#pragma once

#include "reports/render/page.h"

void jt_audit_page(struct jt_page *page, const json_t *audit);
char *jt_audit_text(const json_t *audit); /* the caller frees it */
