/* claim.h: what a caller has proved. It becomes a viewer anew at each request, so rights that are taken away are
 * gone at once. */
#pragma once

#include "lib/db/connection.h"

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

/* Runs a query that takes a secret's hash, and gives at most one row of scope, subject and token. Returns 1 and
 * fills claim, 0 if there is none, or -1. */
int jt_claim_find(struct jt_db *db, const char *sql, const char *secret, struct jt_claim *claim,
                  struct jt_error *err);
/* Fails unless text can be a user's or an account's name. Several headers joined by commas cannot. */
int jt_claim_check_subject(const char *text, struct jt_error *err);
void jt_claim_free(struct jt_claim *claim);
