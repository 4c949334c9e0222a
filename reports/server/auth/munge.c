#include "reports/server/auth/munge.h"

#include <errno.h>
#include <glib.h>
#include <munge.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

char *jt_munged_target(const struct jt_munged_request *request)
{
    jt_auto(jt_strings) pairs = { 0 };
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)request->query, name, value) {
        g_autofree char *left = g_uri_escape_string(name, NULL, false);
        g_autofree char *right = g_uri_escape_string(json_string_value(value), NULL, false);
        jt_strings_push(&pairs, jt_format("%s=%s", left, right));
    }
    jt_strings_sort_unique(&pairs);
    g_autofree char *path = g_uri_escape_string(request->path, "/", false);
    g_autofree char *query = jt_strings_join(&pairs, "&");
    return jt_format("%s%s%s", path, *query ? "?" : "", query);
}

/* The credential names the request, so that one which a user gave to Slurm or another service is of no use here. */
static char *payload_of(const struct jt_munged_request *request)
{
    g_autofree char *target = jt_munged_target(request);
    return jt_format("jobtally %s %s%s%s", request->method, target, request->acting_for ? " for " : "",
                     request->acting_for ? request->acting_for : "");
}

static munge_ctx_t context_for(const char *socket)
{
    munge_ctx_t context = munge_ctx_create();
    if (!context || (socket && munge_ctx_set(context, MUNGE_OPT_SOCKET, socket) != EMUNGE_SUCCESS))
        abort(); /* out of memory */
    return context;
}

char *jt_munge_sign(const char *socket, const struct jt_munged_request *request, struct jt_error *err)
{
    munge_ctx_t context = context_for(socket);
    char *credential = NULL;
    g_autofree char *payload = payload_of(request);
    if (munge_encode(&credential, context, payload, (int)strlen(payload)) != EMUNGE_SUCCESS)
        jt_fail(err, EIO, "MUNGE cannot vouch for you: %s", munge_ctx_strerror(context));
    munge_ctx_destroy(context);
    return credential;
}

int jt_munge_verify(const char *socket, const char *credential, const struct jt_munged_request *request, uid_t *uid,
                    struct jt_error *err)
{
    munge_ctx_t context = context_for(socket);
    g_autofree char *wanted = payload_of(request);
    g_autofree void *payload = NULL;
    int size = 0, result = 0;
    munge_err_t outcome = munge_decode(credential, context, &payload, &size, uid, NULL);
    if (outcome == EMUNGE_SOCKET || outcome == EMUNGE_TIMEOUT)
        result = jt_fail(err, EIO, "cannot ask munged: %s", munge_ctx_strerror(context));
    else if (outcome != EMUNGE_SUCCESS)
        result = jt_fail(err, EPERM, "the MUNGE credential is refused: %s", munge_strerror(outcome));
    else if ((size_t)size != strlen(wanted) || memcmp(payload, wanted, (size_t)size) != 0)
        result = jt_fail(err, EPERM, "the MUNGE credential was not made for this request");
    if (outcome == EMUNGE_CRED_INVALID)
        jt_error_advise(err, "The server's munged must have the same key as yours.");
    munge_ctx_destroy(context);
    return result;
}
