/* munge.h: MUNGE credentials that are good for one request to jobtally, once. socket is NULL for MUNGE's own. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "lib/base/error.h"

#define JT_MUNGE_SCHEME "Munge"
#define JT_NO_MUNGE_HINT "If the cluster has no MUNGE, see \"Do without MUNGE\" in docs/admins/access.md."
#define JT_ACTING_HEADER "Jobtally-User" /* the user for whom a portal or an admin asks */

struct jt_munged_request {
    const char *method, *path; /* without the base path */
    const json_t *query;       /* names to strings; may be NULL */
    const char *acting_for;    /* or NULL */
};

/* The path and the query, sorted and escaped: the one spelling that a credential names. The caller frees it. */
char *jt_munged_target(const struct jt_munged_request *request);
/* The credential to free, or NULL. */
char *jt_munge_sign(const char *socket, const struct jt_munged_request *request, struct jt_error *err);
/* Fails with EPERM if the credential is at fault, and otherwise munged is. */
int jt_munge_verify(const char *socket, const char *credential, const struct jt_munged_request *request, uid_t *uid,
                    struct jt_error *err);
