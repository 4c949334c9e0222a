/* jobtally serve. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "common/signals.h"
#include "reports/service/route.h"
#include "reports/service/service.h"

static const struct jt_option options[] = {
    { "routes", NULL, "print every route and who may use it, as JSON, and exit" },
    { 0 },
};

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    if (jt_flag(call, "routes"))
        return jt_output_write(&(struct jt_output){ .stream = STDOUT_FILENO, .json = true }, jt_routes_document(),
                               NULL, err);
    return jt_serve(&call->settings, jt_stop_open(), err);
}

const struct jt_command jt_serve_command = {
    .name = "serve",
    .syntax = {
        .command = "jobtally serve",
        .summary = "Serve the HTTP API and the web pages.\nEvery request about jobs needs a token: see jobtally token create.",
        .examples = "  jobtally serve &\n  curl -H \"Authorization: Bearer $TOKEN\" http://127.0.0.1:8642/api/v1/jobs\n",
        .options = { options },
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_LISTEN) | JT_SETTING_BIT(JT_SET_SOCKET) |
                    JT_SETTING_BIT(JT_SET_PUBLIC_URL),
    },
    .run = run,
};
