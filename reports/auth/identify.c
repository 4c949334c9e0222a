#include "reports/auth/identify.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "reports/tokens.h"

struct jt_auth {
    const struct jt_settings *settings;
};

struct jt_auth *jt_auth_open(const struct jt_settings *settings, struct jt_error *err)
{
    (void)err;
    struct jt_auth *auth = jt_alloc(1, sizeof *auth);
    auth->settings = settings;
    return auth;
}

void jt_auth_close(struct jt_auth *auth)
{
    free(auth);
}

/* Pages take the token from the cookie and the API from the header, so no other site can ride on a session. */
static const char *token_of(const struct jt_call *call)
{
    if (call->route->browser)
        return jt_http_cookie(call->request, JT_COOKIE);
    const char *header = jt_http_header(call->request, "Authorization");
    return header && strncasecmp(header, "Bearer ", 7) == 0 ? header + 7 + strspn(header + 7, " ") : NULL;
}

int jt_identify(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    const char *token = token_of(call);
    int known = !token ? 0 : jt_call_db(call, err) ? jt_token_check(call->db, token, viewer, err) : -1;
    if (!known) {
        jt_fail(err, EPERM, "a valid token is needed");
        jt_hint(err, "Send the header \"Authorization: Bearer TOKEN\", with a token from: jobtally token create");
    }
    return known;
}

char *jt_viewer_label(const struct jt_viewer *viewer)
{
    return viewer->user      ? jt_format("user %s", viewer->user)
           : viewer->account ? jt_format("account %s", viewer->account)
                             : jt_strdup("admin");
}
