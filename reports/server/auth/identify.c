#include "reports/server/auth/identify.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/net/secret.h"
#include "reports/server/auth/admins.h"
#include "reports/server/auth/munge.h"
#include "reports/server/auth/secret.h"
#include "reports/server/auth/sign_in.h"
#include "reports/server/auth/tokens.h"

#define PROXY_SECRET_HEADER "Jobtally-Proxy-Secret"
#define ASK_FOR_A_TOKEN "Send the header \"Authorization: Bearer TOKEN\", with a token from: jobtally token create"

struct jt_auth {
    struct jt_admins admins;
    struct jt_cluster_keys proxy_secrets;
};

struct jt_auth *jt_auth_open(const struct jt_settings *settings, struct jt_error *err)
{
    const char *secrets = settings->text[JT_SET_PROXY_SECRET_FILE];
    struct jt_auth *auth = jt_alloc(1, sizeof *auth);
    if (!secrets != !settings->text[JT_SET_PROXY_USER_HEADER]) {
        jt_fail(err, EINVAL, "proxy_user_header and proxy_secret_file must be set together");
        jt_hint(err, "Without a secret, anyone could send that header.");
    } else if (jt_admins_read(&auth->admins, settings->text[JT_SET_ADMINS], err) == 0 &&
               (!secrets || jt_cluster_keys_read(secrets, &auth->proxy_secrets, err) == 0)) {
        return auth;
    }
    jt_auth_close(auth);
    return NULL;
}

void jt_auth_close(struct jt_auth *auth)
{
    if (!auth)
        return;
    jt_admins_free(&auth->admins);
    free(auth);
}

static int stranger(struct jt_error *err, const char *text, const char *hint)
{
    jt_fail(err, EPERM, "%s", text);
    jt_hint(err, "%s", hint);
    return 0;
}

static const char *credential(const struct jt_call *call, const char *scheme)
{
    const char *header = jt_http_header(call->request, "Authorization");
    size_t length = strlen(scheme);
    if (!header || strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
        return NULL;
    return header + length + strspn(header + length, " ");
}

static int as_person(struct jt_claim *claim, char *name, struct jt_error *err)
{
    *claim = (struct jt_claim){ JT_CLAIM_PERSON, name };
    return jt_claim_check_subject(name, err) == 0;
}

static int by_token(struct jt_call *call, const char *token, struct jt_claim *claim, struct jt_error *err)
{
    int known = jt_call_db(call, err) ? jt_token_check(call->db, token, claim, err) : -1;
    return known ? known : stranger(err, "the token is unknown, expired or revoked", ASK_FOR_A_TOKEN);
}

static int by_munge(struct jt_call *call, const char *text, struct jt_claim *claim, struct jt_error *err)
{
    const struct jt_http_request *request = call->request;
    const char *rest = jt_text_after(request->path, call->base);
    struct jt_munged_request munged = { request->method,
                                        rest && jt_route_fits(call->route, rest, NULL) ? rest : request->path,
                                        request->query, jt_http_header(request, JT_ACTING_HEADER) };
    uid_t uid;
    if (request->body && request->body->size)
        return stranger(err, "a MUNGE credential cannot vouch for a request's body", "");
    if (jt_munge_verify(call->settings->text[JT_SET_MUNGE_SOCKET], text, &munged, &uid, err) == 0)
        return as_person(claim, jt_user_name(uid), err);
    if (err->errnum == EPERM)
        return 0;
    err->errnum = ENOLINK;
    return -1;
}

static int by_session(struct jt_call *call, const char *secret, struct jt_claim *claim, struct jt_error *err)
{
    int known = jt_call_db(call, err) ? jt_session_check(call->db, secret, claim, err) : -1;
    return known ? known : stranger(err, "your session has ended", "For a new link, run: jobtally login");
}

/* The proxy would be the peer, and all of its visitors would get its rights. */
static bool is_passed_on(const struct jt_http_request *request)
{
    static const char *const signs[] = { "Forwarded",         "Via",       "X-Forwarded-For",  "X-Forwarded-Host",
                                         "X-Forwarded-Proto", "X-Real-IP", PROXY_SECRET_HEADER };
    for (size_t i = 0; i < JT_COUNT(signs); i++)
        if (jt_http_header(request, signs[i]))
            return true;
    return false;
}

/* The first proof that is offered decides: a bad one never falls back on another. */
static int prove(struct jt_call *call, struct jt_claim *claim, struct jt_error *err)
{
    const struct jt_http_request *request = call->request;
    const char *token = credential(call, "Bearer"), *munged = credential(call, JT_MUNGE_SCHEME);
    const char *header = call->settings->text[JT_SET_PROXY_USER_HEADER];
    const char *secret = header ? jt_http_header(request, PROXY_SECRET_HEADER) : NULL;
    const char *named = secret ? jt_http_header(request, header) : NULL;
    /* Only pages take the cookie, so that no other site can ride on a session into the API. */
    const char *cookie = call->route->browser ? jt_http_cookie(request, JT_COOKIE) : NULL;
    struct ucred peer;
    if (munged)
        return by_munge(call, munged, claim, err);
    if (token && (!named || jt_text_after(token, JT_SECRET_PREFIX))) /* a proxy may pass on a token of its own */
        return by_token(call, token, claim, err);
    if (named && !jt_cluster_keys_match(&call->auth->proxy_secrets, secret))
        return stranger(err, "the proxy's secret is wrong", "");
    if (named && jt_http_header_repeats(request, header)) /* one of them would be the visitor's own */
        return stranger(err, "the proxy named more than one user", "");
    if (named)
        return as_person(claim, jt_strdup(named), err);
    if (cookie)
        return by_session(call, cookie, claim, err);
    if (call->route->browser)
        return stranger(err, "you are not signed in", "For a link that signs you in, run: jobtally login");
    if (!jt_http_header(request, "Authorization") && !is_passed_on(request) &&
        jt_http_peer_credentials(request, &peer))
        return as_person(claim, jt_user_name(peer.uid), err);
    return stranger(err, "a valid token is needed", ASK_FOR_A_TOKEN);
}

static bool is_admin(const struct jt_call *call, const struct jt_claim *claim)
{
    return claim->scope == JT_CLAIM_ADMIN ||
           (claim->scope == JT_CLAIM_PERSON && jt_admins_include(&call->auth->admins, claim->subject));
}

static int act_for_user(const struct jt_call *call, struct jt_claim *claim, struct jt_error *err)
{
    const char *user = jt_http_header(call->request, JT_ACTING_HEADER);
    if (!user && claim->scope == JT_CLAIM_PORTAL) {
        jt_fail(err, EPERM, "a portal's token must say for whom it asks");
        return jt_hint(err, "Send the header \"" JT_ACTING_HEADER ": NAME\".");
    }
    if (!user)
        return 0;
    if (jt_http_header_repeats(call->request, JT_ACTING_HEADER))
        return jt_fail(err, EINVAL, "the header " JT_ACTING_HEADER " is given twice");
    if (jt_claim_check_subject(user, err) < 0)
        return -1;
    bool is_self =
        (claim->scope == JT_CLAIM_PERSON || claim->scope == JT_CLAIM_USER) && jt_text_equal(user, claim->subject);
    if (!is_self && claim->scope != JT_CLAIM_PORTAL && !is_admin(call, claim))
        return jt_fail(err, EPERM, "only an admin or a portal may ask for another user");
    free(claim->subject);
    claim->subject = jt_strdup(user);
    claim->scope = JT_CLAIM_USER;
    return 0;
}

static int fill_viewer(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    const struct jt_claim *claim = &viewer->claim;
    bool of_account = claim->scope == JT_CLAIM_ACCOUNT, admin = is_admin(call, claim);
    viewer->name = jt_strdup(claim->subject);
    viewer->is_person = admin ? !claim->token : !of_account;
    if (admin)
        return 0;
    viewer->user = of_account ? NULL : jt_strdup(claim->subject);
    if (viewer->user && claim->manages_nothing) /* a user's token cannot act for anyone else */
        return 0;
    json_t *rows = jt_call_db(call, err)
                       ? jt_db_rows(call->db, JT_ONE_PLAN "\nSELECT json_build_array(accounts_managed($1, $2))",
                                    JT_PARAMS(viewer->user, of_account ? claim->subject : NULL), err)
                       : NULL;
    const char *accounts = json_string_value(json_array_get(json_array_get(rows, 0), 0));
    viewer->accounts = jt_strdup(accounts || !of_account ? accounts : ""); /* with neither, it would be an admin */
    int result = rows ? 0 : -1;
    json_decref(rows);
    return result;
}

int jt_identify(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    int known = prove(call, &viewer->claim, err);
    if (known <= 0)
        return known;
    return act_for_user(call, &viewer->claim, err) < 0 || fill_viewer(call, viewer, err) < 0 ? -1 : 1;
}

char *jt_viewer_label(const struct jt_viewer *viewer)
{
    return jt_format("%s %s", viewer->is_person ? "user" : viewer->accounts ? "account" : "token", viewer->name);
}
