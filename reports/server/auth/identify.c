#include "reports/server/auth/identify.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>

#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/net/secret.h"
#include "reports/server/auth/lookup_limit.h"
#include "reports/server/auth/munge.h"

#define PROXY_SECRET_HEADER "Jobtally-Proxy-Secret"
#define ASK_FOR_A_TOKEN "Send the header \"Authorization: Bearer TOKEN\", with a token from: jobtally token create"

struct jt_auth {
    struct jt_strings admins; /* sorted */
    gid_t *groups;            /* whose members are admins */
    size_t group_count;
    struct jt_cluster_keys proxy_secrets;
};

/* The setting `admins` is a list of users and @groups. */
static int read_admins(struct jt_auth *auth, const char *list, struct jt_error *err)
{
    jt_strings_split(&auth->admins, list, ", \t");
    jt_strings_sort_unique(&auth->admins);
    for (size_t i = 0; i < auth->admins.count; i++) {
        const char *name = jt_text_after(auth->admins.items[i], "@");
        const struct group *group = name ? getgrnam(name) : NULL;
        if (group) {
            *JT_PUSH(auth->groups, auth->group_count) = group->gr_gid;
        } else if (name) {
            jt_fail(err, EINVAL, "admins names the group \"%s\", which this machine does not know", name);
            return jt_hint(err, "Check it with: getent group NAME");
        }
    }
    return 0;
}

static bool is_in_a_group(const struct jt_auth *auth, const char *user)
{
    char strings[16384];
    struct passwd entry, *found = NULL;
    if (getpwnam_r(user, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    int count = 0;
    getgrouplist(user, entry.pw_gid, &(gid_t){ 0 }, &count);
    g_autofree gid_t *groups = jt_alloc((size_t)count, sizeof *groups);
    bool member = false;
    if (getgrouplist(user, entry.pw_gid, groups, &count) >= 0)
        for (int i = 0; i < count; i++)
            for (size_t j = 0; j < auth->group_count; j++)
                member |= groups[i] == auth->groups[j];
    return member;
}

/* The system is asked for the user's groups each time. A user whom it does not know is no admin. */
static bool is_listed_as_admin(const struct jt_auth *auth, const char *user)
{
    return *user != '@' &&
           (jt_strings_find(&auth->admins, user) || (auth->group_count && is_in_a_group(auth, user)));
}

struct jt_auth *jt_auth_open(const struct jt_settings *settings, struct jt_error *err)
{
    const char *secrets = settings->text[JT_SET_PROXY_SECRET_FILE];
    struct jt_auth *auth = jt_alloc(1, sizeof *auth);
    if (!secrets != !settings->text[JT_SET_PROXY_USER_HEADER]) {
        jt_fail(err, EINVAL, "proxy_user_header and proxy_secret_file must be set together");
        jt_hint(err, "Without a secret, anyone could send that header.");
    } else if (read_admins(auth, settings->text[JT_SET_ADMINS], err) == 0 &&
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
    jt_strings_free(&auth->admins);
    free(auth->groups);
    free(auth);
}

/* Returns 0, as jt_identify does for an unknown caller. */
static int unidentified(struct jt_error *err, const char *text, const char *hint)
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
    int known = jt_call_find_claim(call, JT_TOKEN, token, claim, err);
    return known ? known : unidentified(err, "the token is unknown, expired or revoked", ASK_FOR_A_TOKEN);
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
        return unidentified(err, "a MUNGE credential cannot vouch for a request's body", "");
    if (jt_munge_verify(call->settings->text[JT_SET_MUNGE_SOCKET], text, &munged, &uid, err) == 0)
        return as_person(claim, jt_user_name(uid), err);
    if (err->errnum == EPERM)
        return 0;
    err->errnum = ENOLINK;
    return -1;
}

static int by_session(struct jt_call *call, const char *secret, struct jt_claim *claim, struct jt_error *err)
{
    int known = jt_call_find_claim(call, JT_SESSION, secret, claim, err);
    return known ? known : unidentified(err, "your session has ended", "For a new link, run: jobtally login");
}

/* Whether a proxy passed the request on. The socket's peer is then the proxy, whose rights its visitors must not
 * get. */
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
    /* Only pages take the cookie, so that another site cannot make a signed-in browser call the API. */
    const char *cookie = call->route->browser ? jt_http_cookie(request, JT_COOKIE) : NULL;
    struct ucred peer;
    if (munged)
        return by_munge(call, munged, claim, err);
    if (token && (!named || jt_text_after(token, JT_SECRET_PREFIX))) /* a proxy may pass on a token of its own */
        return by_token(call, token, claim, err);
    if (named && !jt_cluster_keys_match(&call->auth->proxy_secrets, secret))
        return unidentified(err, "the proxy's secret is wrong", "");
    if (named && jt_http_header_repeats(request, header)) /* one of them would be the visitor's own */
        return unidentified(err, "the proxy named more than one user", "");
    if (named)
        return as_person(claim, jt_strdup(named), err);
    if (cookie)
        return by_session(call, cookie, claim, err);
    if (call->route->browser)
        return unidentified(err, "you are not signed in", "For a link that signs you in, run: jobtally login");
    if (!jt_http_header(request, "Authorization") && !is_passed_on(request) &&
        jt_http_peer_credentials(request, &peer))
        return as_person(claim, jt_user_name(peer.uid), err);
    return unidentified(err, "a valid token is needed", ASK_FOR_A_TOKEN);
}

static bool is_admin(const struct jt_call *call, const struct jt_claim *claim)
{
    return claim->scope == JT_CLAIM_ADMIN ||
           (claim->scope == JT_CLAIM_PERSON && is_listed_as_admin(call->auth, claim->subject));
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

static void name_viewer(const struct jt_call *call, struct jt_viewer *viewer)
{
    const struct jt_claim *claim = &call->claim;
    bool of_account = claim->scope == JT_CLAIM_ACCOUNT, admin = is_admin(call, claim);
    viewer->name = jt_strdup(claim->subject);
    viewer->is_person = admin ? !claim->token : !of_account;
    if (of_account)
        viewer->accounts = jt_strdup(""); /* with neither a user nor accounts, it would be an admin */
    else if (!admin)
        viewer->user = jt_strdup(claim->subject);
}

int jt_identify(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    int known = prove(call, &call->claim, err);
    if (known <= 0)
        return known;
    if (act_for_user(call, &call->claim, err) < 0)
        return -1;
    name_viewer(call, viewer);
    return 1;
}

int jt_identify_accounts(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    /* A user's token cannot act for anyone else, so what its lookup said still holds. */
    if (jt_viewer_is_admin(viewer) || (viewer->user && call->claim.manages_nothing))
        return 0;
    if (!jt_call_db(call, err))
        return -1;
    json_auto_t *rows = jt_db_rows(call->db, JT_ONE_PLAN "\nSELECT json_build_array(accounts_managed($1, $2))",
                                   JT_PARAMS(viewer->user, viewer->user ? NULL : viewer->name), err);
    const char *accounts = json_string_value(json_array_get(json_array_get(rows, 0), 0));
    if (accounts) {
        free(viewer->accounts);
        viewer->accounts = jt_strdup(accounts);
    }
    return rows ? 0 : -1;
}
