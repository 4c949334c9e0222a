/* identify.h: who is asking. */
#pragma once

#include "reports/server/route.h"

#define JT_CHALLENGE "Bearer realm=\"jobtally\"" /* WWW-Authenticate, with a 401 */
#define JT_COOKIE "jobtally_session"

/* What identifying needs, read once at the start and shared by all threads as call->auth. NULL on failure. */
struct jt_auth *jt_auth_open(const struct jt_settings *settings, struct jt_error *err);
void jt_auth_close(struct jt_auth *auth); /* accepts NULL */

/* Returns 1 and fills viewer and call->claim; 0 for an unknown caller, with what to tell them in err; or -1, with
 * errnum as for a jt_handler. The caller ends viewer with jt_viewer_free in any case. */
int jt_identify(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err);
/* Adds the accounts that a known viewer may see. It is a step of its own, so that the rate limit can come first. */
int jt_identify_accounts(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err);
