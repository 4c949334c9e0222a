/* The commands that set up and look after the database: jobtally init, local status and local stop. */
#include <errno.h>
#include <stdio.h>

#include "accounting/write/site_changes.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/own_runs.h"
#include "ingest/derive/queue.h"
#include "ingest/derive/upkeep.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"
#include "lib/db/site.h"

static const struct jt_option init_options[] = {
    { "timezone", "ZONE", "the zone of the site's days and months (at first: UTC)" },
    { "repair", NULL, "make all runs and sums again from the stored records, after an audit has found wrong sums" },
    { 0 },
};

static int init(const struct jt_invocation *call, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_reach(&call->settings, JT_PRIVATE_CREATE, err);
    if (!db)
        return -1;
    const char *zone_name = jt_flag(call, "timezone");
    int applied = jt_schema_migrate(db, &call->settings, err);
    if (applied < 0)
        return -1;
    if (zone_name && jt_timezone_store(db, zone_name, err) < 0)
        return err->errnum == EINVAL ? jt_wrong_usage(err) : -1;
    if (jt_flag(call, "repair") && jt_forget_sums(db, err) < 0)
        return -1;
    if (jt_own_runs_store(db, &call->settings, err) < 0 || jt_derive_all(db, &call->settings, err) < 0)
        return -1;
    g_autoptr(GTimeZone) zone = jt_site_zone(db, err);
    if (!zone)
        return -1;
    printf("The schema of %s %s up to date. Days follow %s.\n", jt_db_label(db), applied ? "is now" : "was already",
           g_time_zone_get_identifier(zone));
    return JT_EXIT_DONE;
}

const struct jt_command jt_init_command = {
    .name = "jobtally init",
    .summary =
        "Create or upgrade the database's schema.\nIt is safe to repeat. The private database does not need it.",
    .examples = "  jobtally init --database postgresql://db1/jobtally --timezone Europe/Berlin\n",
    .options = { init_options },
    .settings = JT_DATABASE_SETTINGS,
    .run = init,
};

static char *status_text(const json_t *status)
{
    g_autofree char *home = jt_text_printable(jt_row_text(status, "home"));
    const char *uri = jt_row_text(status, "uri");
    if (uri)
        return jt_format("The private database in %s is running.\nIts URI: %s\n", home, uri);
    if (jt_text_equal(jt_row_text(status, "state"), "stopped"))
        return jt_format("The private database in %s is stopped. It starts when it is needed.\n", home);
    return jt_format("There is no private database in %s. The first command that stores something makes it.\n",
                     home);
}

static int status(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", JT_PLAIN_FORMATS, err) < 0)
        return jt_wrong_usage(err);
    const char *home = jt_home(&call->settings, err);
    if (!home)
        return -1;
    g_autoptr(jt_db) db = jt_private_connect(home, JT_PRIVATE_RUNNING, err);
    if (!db && err->errnum != ENOENT && err->errnum != ESRCH)
        return -1;
    const char *state = "running";
    if (!db)
        state = err->errnum == ESRCH ? "stopped" : "absent";
    g_autofree char *uri = db ? jt_private_uri(home) : NULL;
    json_t *document = json_pack("{ss so ss?}", "state", state, "home", jt_json_utf8(home), "uri", uri);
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
    .name = "jobtally local status",
    .summary = "Say whether the private database runs, and where.",
    .examples = "  jobtally local status\n",
    .options = { jt_output_options },
    .settings = JT_SETTING_BIT(JT_SET_HOME),
    .run = status,
};

const struct jt_command jt_local_stop_command = {
    .name = "jobtally local stop",
    .summary = "Stop the private database. Its data stays.",
    .examples = "  jobtally local stop\n",
    .settings = JT_SETTING_BIT(JT_SET_HOME),
    .run = stop,
};
