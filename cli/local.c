/* jobtally local status and stop. */
#include <errno.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/output.h"
#include "lib/base/memory.h"
#include "lib/db/open.h"
#include "reports/render/columns.h"
#include "reports/render/values.h"

static char *status_text(const json_t *status)
{
    const char *state = jt_text_at(status, "state"), *uri = jt_text_at(status, "uri");
    char *home = jt_cell(status, "home", JT_CELL_TEXT), *text;
    if (uri)
        text = jt_format("The private database in %s is running.\nIts URI: %s\n", home, uri);
    else if (jt_text_equal(state, "stopped"))
        text = jt_format("The private database in %s is stopped. It starts when it is needed.\n", home);
    else
        text = jt_format("There is no private database in %s. The first command that stores something makes it.\n",
                         home);
    free(home);
    return text;
}

static int status(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0)
        return jt_wrong_usage(err);
    const char *home = jt_home(&call->settings, err);
    struct jt_db *db = home ? jt_private_connect(home, JT_PRIVATE_RUNNING, err) : NULL;
    if (!home || (!db && err->errnum != ENOENT && err->errnum != ESRCH))
        return -1;
    char *uri = db ? jt_private_uri(home) : NULL, *shown_home = jt_text_utf8(home);
    const char *state = db ? "running" : err->errnum == ESRCH ? "stopped" : "absent";
    json_t *document = json_pack("{ss ss ss?}", "state", state, "home", shown_home, "uri", uri);
    jt_db_close(db);
    free(shown_home);
    free(uri);
    return jt_output_write(&output, document, status_text, err);
}

static int stop(const struct jt_invocation *call, struct jt_error *err)
{
    const char *home = jt_home(&call->settings, err);
    int stopped = home ? jt_private_stop(home, err) : -1;
    if (stopped < 0)
        return -1;
    puts(stopped ? "The private database is stopped." : "The private database was not running.");
    return JT_EXIT_DONE;
}

const struct jt_command jt_local_status_command = {
    .name = "local status",
    .syntax = {
        .command = "jobtally local status",
        .summary = "Say whether the private database runs, and where.",
        .examples = "  jobtally local status\n",
        .options = { jt_output_options },
        .settings = JT_SETTING_BIT(JT_SET_HOME),
    },
    .run = status,
};

const struct jt_command jt_local_stop_command = {
    .name = "local stop",
    .syntax = {
        .command = "jobtally local stop",
        .summary = "Stop the private database. Its data stays.",
        .examples = "  jobtally local stop\n",
        .settings = JT_SETTING_BIT(JT_SET_HOME),
    },
    .run = stop,
};
