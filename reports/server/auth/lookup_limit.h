/* lookup_limit.h: limits that apply before a token, link or session is looked up, so that no flood of requests
 * becomes a flood of queries. They do not go by address, since a proxy gives all of its visitors the same one.
 *
 * Once invalid secrets come faster than the request rate, only secrets on a list of the valid ones are looked up.
 * That list is read at most once a second. A valid secret is refused unseen if its own refusals pass the rate. */
#pragma once

#include "reports/server/route.h"

struct jt_lookup_limit *jt_lookup_limit_new(void);
void jt_lookup_limit_free(struct jt_lookup_limit *limit);
/* For a session that has just been opened, and is used before the list is read again. */
void jt_lookup_limit_allow(struct jt_lookup_limit *limit, const char *secret);

/* As jt_claim_find, but fails with EDQUOT past a limit. */
int jt_call_find_claim(struct jt_call *call, enum jt_secret_kind kind, const char *secret, struct jt_claim *claim,
                       struct jt_error *err);
/* Counts a request against its secret, if it showed a valid one, because no caller's rate has paid for it. */
void jt_call_count_lookup(const struct jt_call *call);
