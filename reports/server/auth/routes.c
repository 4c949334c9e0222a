/* Signing in and out. */
#include <errno.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "reports/server/auth/identify.h"
#include "reports/server/auth/lookup_limit.h"
#include "reports/server/service.h"

static const struct jt_option code_options[] = {
    { "code", "CODE", "from jobtally login" },
    { 0 },
};

static void redirect_home(struct jt_call *call)
{
    g_autofree char *location = jt_format("%s/", call->base);
    call->reply->status = 303;
    jt_http_set(call->reply, "Location", location);
}

/* The cookie is SameSite=Lax, because the link is followed from elsewhere. Another site's POST still lacks it. */
static void set_cookie_and_redirect(struct jt_call *call, const char *session)
{
    const char *url = call->settings->text[JT_SET_PUBLIC_URL];
    bool secure = jt_http_is_tls(call->request) || (url && jt_text_after(url, "https:"));
    g_autofree char *cookie =
        jt_format(JT_COOKIE "=%s; Path=%s/; Max-Age=%d; HttpOnly; SameSite=Lax%s", session, call->base,
                  *session ? (int)(JT_SESSION_LIFETIME / JT_SECOND) : 0, secure ? "; Secure" : "");
    jt_http_set(call->reply, "Set-Cookie", cookie);
    redirect_home(call);
}

static int end_session(struct jt_call *call, struct jt_error *err)
{
    const char *session = jt_http_cookie(call->request, JT_COOKIE);
    if (!session)
        return 0;
    return jt_call_db(call, err) ? jt_session_end(call->db, session, err) : -1;
}

static int open_session(struct jt_call *call, const struct jt_claim *claim, struct jt_error *err)
{
    g_autofree char *session = end_session(call, err) < 0 ? NULL : jt_session_open(call->db, claim, err);
    if (!session)
        return -1;
    jt_lookup_limit_allow(call->service->lookup_limit, session);
    set_cookie_and_redirect(call, session);
    return 0;
}

static int follow_link(struct jt_call *call, struct jt_error *err)
{
    const char *code = jt_text_at(call->parameters, "code");
    if (!code || jt_text_equal(call->request->method, "HEAD")) { /* a link checker must not use it up */
        redirect_home(call);
        return 0;
    }
    jt_auto(jt_claim) claim = { 0 };
    int found = jt_call_find_claim(call, JT_LINK, code, &claim, err);
    if (found)
        return found < 0 ? -1 : open_session(call, &claim, err);
    jt_fail(err, EPERM, "this link has expired, or has been used");
    return jt_hint(err, "For a new one, run: jobtally login");
}

static int check_own_form(const struct jt_call *call, struct jt_error *err)
{
    const char *from = jt_http_header(call->request, "Sec-Fetch-Site");
    if (from && !jt_text_equal(from, "same-origin") && !jt_text_equal(from, "none"))
        return jt_fail(err, EPERM, "this form was sent from another site");
    return 0;
}

static int sign_in_with_token(struct jt_call *call, struct jt_error *err)
{
    if (check_own_form(call, err) < 0)
        return -1;
    const char *typed = jt_text_at(call->request->form, "token");
    g_autofree char *token = g_strstrip(g_strdup(typed ? typed : ""));
    jt_auto(jt_claim) claim = { 0 };
    int found = jt_call_find_claim(call, JT_TOKEN, token, &claim, err);
    if (!found)
        return jt_fail(err, EPERM, "that is not a valid token");
    if (claim.scope == JT_CLAIM_PORTAL)
        return jt_fail(err, EPERM, "a portal's token cannot sign in");
    return found < 0 ? -1 : open_session(call, &claim, err);
}

static int sign_out(struct jt_call *call, struct jt_error *err)
{
    if (check_own_form(call, err) < 0 || end_session(call, err) < 0)
        return -1;
    set_cookie_and_redirect(call, "");
    return 0;
}

/* The caller could forge the Host header, but that is harmless, because only they get the link. */
static char *root_of(const struct jt_call *call)
{
    const char *url = call->settings->text[JT_SET_PUBLIC_URL], *host = jt_http_header(call->request, "Host");
    struct ucred peer;
    if (url || !host || jt_http_peer_credentials(call->request, &peer) ||
        !g_regex_match_simple("^[][\\w.:-]+\\z", host, G_REGEX_RAW, 0))
        return jt_pages_root(call->settings);
    return jt_format("http%s://%s", jt_http_is_tls(call->request) ? "s" : "", host);
}

static int make_link(struct jt_call *call, struct jt_error *err)
{
    int64_t lifetime;
    if (jt_link_lifetime(jt_text_at(call->parameters, "expires"), &lifetime, err) < 0 || !jt_call_db(call, err))
        return -1;
    g_autofree char *root = root_of(call);
    json_auto_t *link = jt_link_create(call->db, &call->claim, root, lifetime, err);
    return jt_call_send_json(call, link, err);
}

/* Signing in counts against the secret that is shown, and not against an address that others may share. */
const struct jt_route jt_auth_routes[] = {
    { JT_SIGN_IN_PATH, .summary = "Follow a one-time link", .access = JT_FOR_ANYONE, .options = code_options,
      .handle = follow_link, .browser = true, .unmetered = true },
    { JT_SIGN_IN_PATH, "POST", "Sign in with a token", JT_FOR_ANYONE, .handle = sign_in_with_token, .browser = true,
      .unmetered = true },
    { "/sign-out", "POST", "Sign out", JT_FOR_ANYONE, .handle = sign_out, .browser = true },
    { JT_LOGIN_PATH, "POST", "Make a one-time link that signs a browser in", JT_FOR_ANY_IDENTITY, JT_AS_JSON,
      .options = jt_link_options, .handle = make_link, .schema = "Link" },
    { 0 },
};
