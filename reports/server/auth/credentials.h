/* credentials.h: bearer tokens, one-time links and browser sessions, of which only hashes are stored. Each proves a
 * claim. A claim becomes a viewer anew at each request, so rights that are taken away are gone at once. */
#pragma once

#include "lib/base/times.h"
#include "lib/db/connection.h"
#include "lib/program/options.h"

#define JT_SECRET_PREFIX "jt_"
#define JT_SIGN_IN_PATH "/sign-in"
#define JT_SESSION_LIFETIME (12 * JT_HOUR)

enum jt_claim_scope {
    JT_CLAIM_NONE,
    JT_CLAIM_PERSON,  /* is this user, and so an admin if the settings say so */
    JT_CLAIM_USER,    /* sees what this user sees, but never as an admin */
    JT_CLAIM_ACCOUNT, /* with those beneath it */
    JT_CLAIM_PORTAL,  /* nothing until it names a user */
    JT_CLAIM_ADMIN,
    JT_CLAIM_SCOPES
};
extern const char *const jt_claim_scopes[JT_CLAIM_SCOPES]; /* as they are stored */

/* Starts as { 0 }, and owns its strings. */
struct jt_claim {
    enum jt_claim_scope scope;
    char *subject;        /* a user or an account; for an admin or a portal, only a name to go by */
    char *token;          /* the hash of the token that it rests on, or NULL */
    bool manages_nothing; /* the subject is known to coordinate no account */
};

/* Fails unless text can be a user's or an account's name. Several headers joined by commas cannot. */
int jt_claim_check_subject(const char *text, struct jt_error *err);
void jt_claim_free(struct jt_claim *claim);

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

extern const struct jt_option jt_link_options[];
/* Reads the value of "expires", which may be NULL. */
int jt_link_lifetime(const char *text, int64_t *lifetime, struct jt_error *err);
/* The address of the pages, as far as the settings tell. The caller frees it. */
char *jt_pages_root(const struct jt_settings *settings);
/* { url, expires_seconds }, or NULL. */
json_t *jt_link_create(struct jt_db *db, const struct jt_claim *claim, const char *root, int64_t lifetime,
                       struct jt_error *err);

/* Returns the secret for the cookie, to free; or NULL. */
char *jt_session_open(struct jt_db *db, const struct jt_claim *claim, struct jt_error *err);
int jt_session_end(struct jt_db *db, const char *secret, struct jt_error *err);

char *jt_secret_hash(const char *secret); /* in hexadecimal, for the caller to free */

enum jt_secret_kind { JT_TOKEN, JT_LINK, JT_SESSION };
/* Returns 1 and fills the claim, 0 if the secret of that hash proves nothing, or -1. A link works only once. */
int jt_claim_find(struct jt_db *db, enum jt_secret_kind kind, const char *hash, struct jt_claim *claim,
                  struct jt_error *err);
