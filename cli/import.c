/* jobtally import. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/dump_options.h"
#include "cli/output.h"
#include "ingest/compact/compact.h"
#include "ingest/derive/queue.h"
#include "ingest/import/restore.h"
#include "lib/base/identity.h"
#include "lib/base/json.h"
#include "lib/db/open.h"
#include "lib/db/site.h"
#include "reports/render/columns.h"

static const struct jt_option options[] = {
    { "dry-run", NULL, "only read the files; store nothing, and look for no conflicts" },
    { "facts-only", NULL, "of an export, leave out the time zone, rates, grants, accounts and ledger" },
    { 0 },
};

/* It leaves the cursor at the line's start, so that a message simply replaces it. */
static void show_status(const char *text)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\033[K%s\r", text);
}

static void show_progress(double share, const struct jt_import_counts *counts)
{
    enum { BAR = 30 };
    char bar[BAR + 1] = "", text[80];
    for (int i = 0; i < BAR; i++)
        bar[i] = i < share * BAR ? '#' : '.';
    snprintf(text, sizeof text, "[%s] %" PRId64 " runs", bar, counts->finished + counts->open);
    show_status(text);
}

static char *counts_text(const json_t *counts)
{
#define COUNT(key) jt_figure(counts, key, JT_CELL_NUMBER).text
    struct jt_buffer text = { 0 };
    jt_buffer_printf(&text, "Read %s records of finished runs, %s of open ones, and %s of jobs that never ran.\n",
                     COUNT("finished"), COUNT("open"), COUNT("never_ran"));
    if (json_is_true(jt_json_at(counts, "dry_run")))
        jt_buffer_printf(&text, "Nothing was stored. %s records cannot be used.\n", COUNT("set_aside"));
    else
        jt_buffer_printf(&text, "%s new, %s updated, %s unchanged or repeated, %s set aside.\n", COUNT("new"),
                         COUNT("updated"), COUNT("unchanged"), COUNT("set_aside"));
    if (json_integer_value(jt_json_at(counts, "events")))
        jt_buffer_printf(&text, "Read %s records of suspensions, requeues, releases of nodes and corrections.\n",
                         COUNT("events"));
    if (jt_json_at(counts, "node_records"))
        jt_buffer_printf(
            &text, "Read %s records from nodes. %s entries of rates, grants, accounts and the ledger are new.\n",
            COUNT("node_records"), COUNT("new_history"));
    return text.data;
}

static json_t *counts_document(const struct jt_import_counts *c, bool dry_run)
{
    json_t *json = json_pack(
        "{sb sI sI sI sI so so so}", "dry_run", dry_run, "finished", (json_int_t)c->finished, "open",
        (json_int_t)c->open, "never_ran", (json_int_t)c->never_ran, "set_aside", (json_int_t)c->set_aside, "new",
        jt_json_count(dry_run ? JT_UNKNOWN : c->new_runs), "updated",
        jt_json_count(dry_run ? JT_UNKNOWN : c->updated), "unchanged",
        jt_json_count(dry_run ? JT_UNKNOWN : jt_max(c->finished + c->open - c->new_runs - c->updated, 0)));
    json_object_set_new(json, "events", json_integer(c->events));
    if (c->exports) {
        json_object_set_new(json, "node_records", json_integer(c->node_records));
        json_object_set_new(json, "new_history", json_integer(c->new_history));
    }
    return json;
}

static int read_file(const char *path, const char *encoding, const struct jt_import_options *how,
                     struct jt_import_counts *counts, struct jt_error *err)
{
    g_autoptr(jt_input) input = jt_input_open(path, encoding, err);
    if (!input)
        return -1;
    return jt_restore_recognises(input) ? jt_restore(input, how, counts, err)
                                        : jt_import_input(input, how, counts, err);
}

/* A file that cannot be used does not keep the others out. Returns how many such files there were. */
static int read_files(const struct jt_invocation *call, struct jt_import_options *how,
                      struct jt_import_counts *counts, struct jt_error *err)
{
    const struct jt_strings *paths = &call->arguments;
    int failed = 0;
    for (size_t i = 0; i < paths->count; i++) {
        if (counts->exports && how->db && !jt_flag(call, "timezone")) { /* an export can change the site's zone */
            g_time_zone_unref(how->zone);
            how->zone = jt_site_zone(how->db, err);
            if (!how->zone)
                return -1;
        }
        int result = read_file(paths->items[i], call->settings.text[JT_SET_ENCODING], how, counts, err);
        show_status("");
        if (result < 0 && how->db && (jt_loader_has_failed(how->loader) || !jt_db_is_usable(how->db)))
            return -1;
        if (result < 0)
            jt_log_error(err);
        failed += result < 0;
    }
    return failed;
}

/* History that waits to be derived again is left to the ingest service, unless an export has brought new rules. The
 * private database may have no such service. */
static int derive(struct jt_db *db, const struct jt_settings *settings, const struct jt_import_counts *counts,
                  struct jt_error *err)
{
    if (counts->exports || !settings->text[JT_SET_DATABASE])
        return jt_derive_all(db, settings, err);
    return jt_derive_news(db, settings, NULL, err);
}

static int import_all(const struct jt_invocation *call, struct jt_import_options *how,
                      const struct jt_output *output, struct jt_error *err)
{
    struct jt_import_counts counts = { 0 };
    struct jt_error later;
    how->loader = how->db ? jt_loader_new(how->db, &call->settings) : NULL;
    int failed = read_files(call, how, &counts, err);
    if (how->db) {
        show_status("Working out charges");
        if (jt_loader_finish(how->loader, &counts, failed < 0 ? &later : err) < 0 || failed < 0 ||
            derive(how->db, &call->settings, &counts, err) < 0)
            failed = -1;
        if (failed >= 0 && !call->settings.text[JT_SET_DATABASE]) {
            show_status("Compacting samples");
            jt_compact_due(how->db, &call->settings);
        }
        show_status("");
    }
    if (failed < 0 && err->errnum == ECONNREFUSED)
        jt_hint(err, "Import the same files again once the database is back; nothing will count twice.");
    if (failed < 0 || jt_output_write(output, counts_document(&counts, !how->db), counts_text, err) < 0)
        return -1;
    return failed || counts.set_aside ? JT_EXIT_FAILED : JT_EXIT_DONE;
}

static int run(const struct jt_invocation *call, struct jt_error *err)
{
    g_autofree char *author = jt_user_name(geteuid());
    struct jt_import_options how = { .author = author,
                                     .cluster = jt_flag(call, "cluster"),
                                     .columns = jt_flag(call, "columns"),
                                     .delimiter = call->settings.text[JT_SET_DELIMITER],
                                     .time_format = call->settings.text[JT_SET_TIME_FORMAT],
                                     .on_progress = show_progress,
                                     .restores = jt_flag(call, "facts-only") ? JT_RESTORE_FACTS : JT_RESTORE_ALL };
    struct jt_output output;
    if (jt_output_choose(&output, call, "output", JT_PLAIN_FORMATS, err) < 0 ||
        jt_dump_options_read(call, &how.zone, err) < 0)
        return jt_wrong_usage(err);
    bool dry_run = jt_flag(call, "dry-run");
    g_autoptr(jt_db) db = jt_db_open(&call->settings, dry_run ? JT_PRIVATE_EXISTING : JT_PRIVATE_CREATE, err);
    bool usable = db || (dry_run && err->errnum == ENOENT);
    if (usable && !how.zone)
        how.zone = db ? jt_site_zone(db, err) : g_time_zone_new_utc();
    how.db = dry_run ? NULL : db;
    int status = usable && how.zone ? import_all(call, &how, &output, err) : -1;
    g_clear_pointer(&how.zone, g_time_zone_unref);
    return status;
}

const struct jt_command jt_import_command = {
    .name = "jobtally import",
    .arguments = "FILE...",
    .summary =
        "Store and charge a scheduler's history, or read back an export.\n"
        "The format is found from the content. It reads gzip, and - for standard input. Repeats change nothing.",
    .examples = "  sacct --allusers --duplicates --starttime 2026-01-01 --json | jobtally import -\n"
                "  jobtally import --cluster hpc1 /var/spool/pbs/server_priv/accounting/2026*\n",
    .options = { jt_dump_options, options, jt_output_options },
    .settings = JT_DATABASE_SETTINGS | JT_TEXT_FORM_SETTINGS,
    .run = run,
};
