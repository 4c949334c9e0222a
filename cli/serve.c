/* jobtally serve. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "lib/db/open.h"
#include "lib/http/server.h"
#include "lib/program/lifecycle.h"
#include "reports/server/auth/identify.h"
#include "reports/server/route.h"
#include "reports/server/serve.h"

static const struct jt_option options[] = {
    { "routes", NULL, "print every route and who may use it, as JSON, and exit" },
    { 0 },
};

static int check_settings(struct jt_settings *settings, struct jt_error *err)
{
    struct jt_auth *auth = jt_auth_open(settings, err);
    if (!auth)
        return -1;
    jt_auth_close(auth);
    return jt_db_check_setting(settings, err) < 0 ? -1 : jt_http_try(settings, JT_SET_LISTEN, true, false, err);
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    if (jt_flag(call, "routes"))
        return jt_output_write(&(struct jt_output){ .stream = STDOUT_FILENO, .format = JT_AS_JSON },
                               jt_routes_document(), NULL, err);
    return jt_lifecycle_run(&(struct jt_lifecycle){ .run = jt_serve, .vet = jt_db_try }, call, err);
}

const struct jt_command jt_serve_command = {
    .name = "jobtally serve",
    .summary = "Serve the HTTP API and the web pages.\n"
               "Each caller must prove who they are, and sees only their own.",
    .examples = "  jobtally serve &\n"
                "  curl -H \"Authorization: Bearer $TOKEN\" http://127.0.0.1:8642/api/v1/jobs\n",
    .options = { options },
    .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_LISTEN) | JT_SETTING_BIT(JT_SET_SOCKET) |
                JT_SETTING_BIT(JT_SET_PUBLIC_URL) | JT_SETTING_BIT(JT_SET_TLS_CERTIFICATE) |
                JT_SETTING_BIT(JT_SET_TLS_KEY) | JT_SETTING_BIT(JT_SET_CORS_ORIGINS) |
                JT_SETTING_BIT(JT_SET_CONNECTION_LIMIT) | JT_SETTING_BIT(JT_SET_REQUEST_RATE) |
                JT_SETTING_BIT(JT_SET_QUERY_TIMEOUT) | JT_SETTING_BIT(JT_SET_ADMINS) |
                JT_SETTING_BIT(JT_SET_MUNGE_SOCKET) | JT_SETTING_BIT(JT_SET_PROXY_USER_HEADER) |
                JT_SETTING_BIT(JT_SET_PROXY_SECRET_FILE),
    .own_file = "serve.conf",
    .check = check_settings,
    .run = run,
};
