/* Signing in and out. */
#include "common/memory.h"
#include "reports/auth/identify.h"
#include "reports/web/routes.h"
#include "reports/tokens.h"
#include "reports/values.h"

static void go_home(struct jt_call *call, const char *token)
{
    char *cookie = jt_format(JT_COOKIE "=%s; Path=%s/; HttpOnly; SameSite=Strict%s", token, call->base,
                             *token ? "" : "; Max-Age=0");
    jt_http_set(call->reply, "Set-Cookie", cookie);
    jt_call_redirect(call, "/");
    free(cookie);
}

static int sign_in(struct jt_call *call, struct jt_error *err)
{
    const char *typed = jt_text_at(call->request->form, "token");
    char *token = g_strstrip(g_strdup(typed ? typed : ""));
    struct jt_viewer viewer = { 0 };
    int known = jt_call_db(call, err) ? jt_token_check(call->db, token, &viewer, err) : -1;
    if (known > 0)
        go_home(call, token); /* one of ours, so it holds nothing that could end the header */
    else if (!known)
        jt_web_sign_in(call, 403, "That is not a valid token.");
    jt_viewer_free(&viewer);
    g_free(token);
    return known < 0 ? -1 : 0;
}

static int sign_out(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    go_home(call, "");
    return 0;
}

const struct jt_route jt_auth_routes[] = {
    { "/sign-in", "POST", .access = JT_FOR_ANYONE, .handle = sign_in, .browser = true },
    { "/sign-out", "POST", .access = JT_FOR_ANYONE, .handle = sign_out, .browser = true },
    { 0 },
};
