/* jobtally serve. */
#include "cli/command.h"
#include "common/signals.h"
#include "reports/service.h"

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    return jt_serve(&call->settings, jt_stop_open(), err);
}

const struct jt_command jt_serve_command = {
    .name = "serve",
    .syntax = {
        .command = "jobtally serve",
        .summary = "Serve the HTTP API and the web pages.\nEvery request about jobs needs a token: see jobtally token create.",
        .examples = "  jobtally serve &\n  curl -H \"Authorization: Bearer $TOKEN\" http://127.0.0.1:8642/api/v1/jobs\n",
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_LISTEN),
    },
    .run = run,
};
