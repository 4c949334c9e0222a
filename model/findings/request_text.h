/* request_text.h: a request in its scheduler's syntax, as an edit of the way in which a run was asked for.
 *
 * The text can be pasted after a script's own directives. A scheduler refuses some options beside others, so where
 * the record does not tell which the script has, each possible line is given, disabled by a second #. */
#pragma once

#include "model/findings/request.h"

/* The lines that set the JT_ASK_ resources, and any others that would change with them. The caller frees them. NULL
 * if none of those is known or can be said. */
char *jt_request_text(const struct jt_request *request, const struct jt_run *run, unsigned asks);
/* "lead: text", where a text of several lines starts on a new one. The caller frees it. */
char *jt_advice_join(const char *lead, const char *text);
/* Whether a request's text is to be pasted, and is not mere words. */
bool jt_request_is_code(const char *text);
/* Where such a text starts in a piece of advice, or NULL. */
const char *jt_advice_code(const char *advice);
