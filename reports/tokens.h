/* tokens.h: bearer tokens. Only their hashes are stored. */
#pragma once

#include "reports/query.h"

/* A viewer with a user, with an account, or with neither for an admin. Returns the token to free, or NULL. */
char *jt_token_create(struct jt_db *db, const char *name, const struct jt_viewer *viewer, struct jt_error *err);
int jt_token_revoke(struct jt_db *db, const char *name, struct jt_error *err);
json_t *jt_token_list(struct jt_db *db, struct jt_error *err);
/* Returns 1 and fills viewer, which the caller ends with jt_viewer_free; or 0 if the token is not a valid one. */
int jt_token_check(struct jt_db *db, const char *token, struct jt_viewer *viewer, struct jt_error *err);
