/* jobtally init. */
#include <errno.h>
#include <stdio.h>

#include "accounting/write/site_changes.h"
#include "cli/command.h"
#include "cli/own_runs.h"
#include "ingest/derive/deriver.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"
#include "lib/db/site.h"

static const struct jt_option options[] = {
    { "timezone", "ZONE", "the zone of the site's days and months (at first: UTC)" },
    { 0 },
};

static int set_up(struct jt_db *db, const struct jt_invocation *call, struct jt_error *err)
{
    const char *zone_name = jt_flag(call, "timezone");
    int applied = jt_schema_migrate(db, err);
    if (applied < 0)
        return -1;
    if (zone_name && jt_timezone_store(db, zone_name, err) < 0)
        return err->errnum == EINVAL ? jt_wrong_usage(err) : -1;
    if (jt_own_runs_store(db, &call->settings, err) < 0 || jt_derive_all(db, &call->settings, NULL, err) < 0)
        return -1;
    GTimeZone *zone = jt_site_zone(db, err);
    if (!zone)
        return -1;
    printf("The schema of %s %s up to date. Days follow %s.\n", jt_db_label(db), applied ? "is now" : "was already",
           g_time_zone_get_identifier(zone));
    g_time_zone_unref(zone);
    return JT_EXIT_DONE;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_db *db = jt_db_reach(&call->settings, JT_PRIVATE_CREATE, err);
    int status = db ? set_up(db, call, err) : -1;
    jt_db_close(db);
    return status;
}

const struct jt_command jt_init_command = {
    .name = "init",
    .syntax = {
        .command = "jobtally init",
        .summary = "Create or upgrade the database's schema.\nIt is safe to repeat. The private database does not need it.",
        .examples = "  jobtally init --database postgresql://db1/jobtally --timezone Europe/Berlin\n",
        .options = { options },
        .settings = JT_DATABASE_SETTINGS,
    },
    .run = run,
};
