/* jobtally audit. */
#include <errno.h>

#include "accounting/read/audit/audit.h"
#include "cli/ask.h"
#include "cli/dump_options.h"
#include "ingest/readers/reader.h"
#include "ingest/store/pseudonyms.h"
#include "lib/db/open.h"
#include "lib/db/site.h"
#include "reports/questions/table.h"

static const struct jt_option options[] = {
    { "against", "FILE", "also compare with a scheduler's dump, in any format that import reads" },
    { 0 },
};

struct comparison {
    struct jt_audit *audit;
    const struct jt_pseudonyms *pseudonyms;
};

/* The stored runs of a departed user have the pseudonym, so the dump's record must get it too. */
static int compare_record(void *context, struct jt_sched_record *dumped, int64_t line, struct jt_error *err)
{
    const struct comparison *comparison = context;
    if (jt_is_about_waiting(dumped)) /* no charge follows from it */
        return 0;
    jt_auto(jt_sched_records) renamed = { 0 };
    if (jt_rename_sched_record(comparison->pseudonyms, dumped, &renamed, err) < 0)
        return -1;
    return jt_audit_compare(comparison->audit, renamed.items, line, err);
}

/* zone is NULL for the site's. */
static int compare_dump(struct jt_audit *audit, struct jt_db *db, const struct jt_invocation *call, GTimeZone *zone,
                        struct jt_error *err)
{
    g_autoptr(GTimeZone) site_zone = jt_site_zone(db, err);
    if (!site_zone)
        return -1;
    struct comparison comparison = { audit, jt_pseudonyms_read(db, err) };
    if (!comparison.pseudonyms)
        return -1;
    const char *path = jt_flag(call, "against");
    const struct jt_read_options how = {
        .zone = zone ? zone : site_zone,
        .cluster = jt_flag(call, "cluster"),
        .columns = jt_flag(call, "columns"),
        .delimiter = call->settings.text[JT_SET_DELIMITER],
        .time_format = call->settings.text[JT_SET_TIME_FORMAT],
        .on_run = compare_record,
        .context = &comparison,
    };
    struct jt_import_counts counts = { 0 };
    g_autoptr(jt_input) input = jt_input_open(path, call->settings.text[JT_SET_ENCODING], err);
    if (!input || jt_read_input(input, &how, &counts, err) < 0)
        return -1;
    return jt_audit_end_dump(audit, path, counts.set_aside, err);
}

static int read_options(const struct jt_invocation *call, GTimeZone **zone, struct jt_error *err)
{
    bool describes_dump = jt_flag(call, "cluster") || jt_flag(call, "columns") || jt_flag(call, "timezone") ||
                          jt_flag(call, "delimiter") || jt_flag(call, "time-format");
    if (describes_dump && !jt_flag(call, "against")) {
        jt_fail(
            err, EINVAL,
            "--cluster, --timezone, --columns, --delimiter and --time-format describe a dump, and there is none");
        return jt_hint(err, "Add --against FILE, or leave them out.");
    }
    return jt_dump_options_read(call, zone, err);
}

static json_t *make_report(const struct jt_invocation *call, GTimeZone *zone, struct jt_error *err)
{
    g_autoptr(jt_db) db = jt_db_open(&call->settings, JT_PRIVATE_EXISTING, err);
    g_autoptr(jt_audit) audit = db ? jt_audit_begin(db, err) : NULL;
    if (!audit)
        return NULL;
    /* The dump comes first, so that a wrong file is refused at once. */
    if (jt_flag(call, "against") && compare_dump(audit, db, call, zone, err) < 0)
        return NULL;
    return jt_audit_finish(audit, err);
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    g_autoptr(GTimeZone) zone = NULL;
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", jt_question_formats(&jt_audit_question), err) < 0 ||
        read_options(call, &zone, err) < 0)
        return jt_wrong_usage(err);
    json_auto_t *report = make_report(call, zone, err);
    int status = jt_row_number(report, "discrepancies") > 0 ? JT_EXIT_SAID_NO : JT_EXIT_DONE;
    return jt_output_write_answer(&output, &jt_audit_question, report, err) < 0 ? -1 : status;
}

const struct jt_command jt_audit_command = {
    .name = "jobtally audit",
    .summary = "Recompute every charge, and list what is wrong or missing.\n"
               "It changes nothing, and exits with 3 if there is a discrepancy.",
    .examples = "  jobtally audit\n"
                "  sacct --allusers --duplicates --starttime 2026-01-01 --json | jobtally audit --against -\n",
    .options = { options, jt_dump_options, jt_list_output_options },
    .settings = JT_DATABASE_SETTINGS | JT_TEXT_FORM_SETTINGS,
    .run = run,
};
