/* sign_in.h: one-time links, and the browser sessions that they open. Only hashes are stored. */
#pragma once

#include "lib/base/times.h"
#include "lib/program/options.h"
#include "reports/server/auth/claim.h"

#define JT_SIGN_IN_PATH "/sign-in"
#define JT_SESSION_LIFETIME (12 * JT_HOUR)

extern const struct jt_option jt_link_options[];
/* Reads the value of "expires", which may be NULL. */
int jt_link_lifetime(const char *text, int64_t *lifetime, struct jt_error *err);
/* The address of the pages, as far as the settings tell. The caller frees it. */
char *jt_pages_root(const struct jt_settings *settings);
/* { url, expires_seconds }, or NULL. */
json_t *jt_link_create(struct jt_db *db, const struct jt_claim *claim, const char *root, int64_t lifetime,
                       struct jt_error *err);
/* As jt_claim_find. The link is of no use afterwards. */
int jt_link_take(struct jt_db *db, const char *code, struct jt_claim *claim, struct jt_error *err);

/* Returns the secret for the cookie, to free; or NULL. */
char *jt_session_open(struct jt_db *db, const struct jt_claim *claim, struct jt_error *err);
/* As jt_claim_find. */
int jt_session_check(struct jt_db *db, const char *secret, struct jt_claim *claim, struct jt_error *err);
int jt_session_end(struct jt_db *db, const char *secret, struct jt_error *err);
