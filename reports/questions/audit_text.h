/* audit_text.h: an audit's document for a terminal. */
#pragma once

#include <jansson.h>

/* Shows the first items of each kind, and counts the rest. The caller frees the result. */
char *jt_audit_text(const json_t *audit);
