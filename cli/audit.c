/* jobtally audit. */
#include <errno.h>

#include "cli/audit_document.h"

#include "cli/command.h"
#include "cli/dump_options.h"
#include "cli/output.h"
#include "lib/db/open.h"
#include "reports/questions/audit_text.h"
#include "reports/render/values.h"

static const struct jt_option options[] = {
    { "against", "FILE", "also compare with a scheduler's dump, in any format that import reads" },
    { 0 },
};

static int read_options(const struct jt_invocation *call, struct jt_audit_dump *dump, struct jt_error *err)
{
    const char *zone = jt_flag(call, "timezone");
    *dump = (struct jt_audit_dump){ jt_flag(call, "against"), jt_flag(call, "cluster"), jt_flag(call, "columns") };
    dump->encoding = call->settings.text[JT_SET_ENCODING];
    if (!dump->path && (dump->cluster || dump->columns || zone)) {
        jt_fail(err, EINVAL, "--cluster, --timezone and --columns describe a dump, and there is none");
        return jt_hint(err, "Add --against FILE, or leave them out.");
    }
    return jt_dump_options_read(call, &dump->zone, err);
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    struct jt_audit_dump dump;
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", err) < 0 || read_options(call, &dump, err) < 0)
        return jt_wrong_usage(err);
    struct jt_db *db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    json_t *report = db ? jt_audit_document(db, &dump, err) : NULL;
    int status = report && jt_number_at(report, "discrepancies") > 0 ? JT_EXIT_SAID_NO : JT_EXIT_DONE;
    if (dump.zone)
        g_time_zone_unref(dump.zone);
    jt_db_close(db);
    return jt_output_write(&output, report, jt_audit_text, err) < 0 ? -1 : status;
}

const struct jt_command jt_audit_command = {
    .name = "audit",
    .syntax = {
        .command = "jobtally audit",
        .summary = "Recompute every charge, and list what is wrong or missing.\n"
                   "It changes nothing, and exits with 3 if there is a discrepancy.",
        .examples = "  jobtally audit\n"
                    "  sacct --allusers --duplicates --starttime 2026-01-01 --json | jobtally audit --against -\n",
        .options = { options, jt_dump_options, jt_output_options },
        .settings = JT_DATABASE_SETTINGS | JT_SETTING_BIT(JT_SET_ENCODING),
    },
    .run = run,
};
