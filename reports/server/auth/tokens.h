/* tokens.h: bearer tokens. Only their hashes are stored. */
#pragma once

#include <stdint.h>

#include "reports/questions/query.h"
#include "reports/server/auth/claim.h"

struct jt_token_terms {
    const char *name;
    enum jt_claim_scope scope;
    const char *subject; /* NULL for an admin or a portal */
    int64_t lifetime;    /* unknown for ever */
};

/* Returns the token to free, or NULL. */
char *jt_token_create(struct jt_db *db, const struct jt_token_terms *terms, struct jt_error *err);
/* Its links and sessions end with it. */
int jt_token_revoke(struct jt_db *db, const char *name, struct jt_error *err);
json_t *jt_token_list(struct jt_db *db, struct jt_error *err);
char *jt_tokens_text(const json_t *tokens);
/* As jt_claim_find. */
int jt_token_check(struct jt_db *db, const char *token, struct jt_claim *claim, struct jt_error *err);
