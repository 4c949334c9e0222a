/* The doctor's checks of the database, and of what ingest has left in it. */
#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <string.h>

#include "cli/doctor/check.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"

extern const char jt_sql_doctor_server[], jt_sql_doctor_sacct[], jt_sql_doctor_unreported[],
    jt_sql_doctor_set_aside[], jt_sql_doctor_missed_offsets[], jt_sql_doctor_deriving[], jt_sql_audit_set_aside[];

#define OVERDUE (15 * JT_MINUTE)

/* Kafka and the scheduler are read again after a failover, but a node or a directory has kept nothing. */
static bool needs_synchronous_standby(const struct jt_settings *settings)
{
    if (!settings->text[JT_SET_DATABASE] ||
        (!settings->text[JT_SET_INGEST_LISTEN] && !settings->text[JT_SET_SPOOL]))
        return false;
    bool several_hosts = false;
    PQconninfoOption *options = PQconninfoParse(settings->text[JT_SET_DATABASE], NULL);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        several_hosts |= jt_text_after(option->keyword, "host") && option->val && strchr(option->val, ',');
    PQconninfoFree(options);
    return several_hosts;
}

int jt_check_database(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    const struct jt_settings *settings = exam->ingest;
    bool named = settings->text[JT_SET_DATABASE] != NULL;
    if (!named && settings->text[JT_SET_SERVER]) {
        jt_fail(err, ENOENT, "this host asks a server, and has no database setting");
        return jt_hint(err, "Run this where ingest runs.");
    }
    g_autoptr(jt_db) db = jt_db_reach(settings, JT_PRIVATE_RUNNING, err);
    if (!db && !named && err->errnum == ESRCH)
        return jt_hint(err, "Start it with any command that reads it, such as: jobtally jobs");
    if (!db && !named && exam->settings_in_doubt)
        return jt_check_unused(exam, items, "database is not set");
    json_auto_t *server = db ? jt_db_row(db, jt_sql_doctor_server, JT_NO_PARAMS, err) : NULL;
    if (!db && !named && err->errnum == ENOENT)
        jt_error_advise(err, "Set database in jobtally.conf; or, for a private one, run: jobtally init");
    if (!server)
        jt_check_say_error(items, JT_CHECK_FAILED, err);
    else if (json_is_true(json_object_get(server, "read_only")))
        jt_check_say(items, JT_CHECK_FAILED,
                     "Point ingest at the primary, and leave default_transaction_read_only off.", "%s is read-only",
                     jt_db_label(db));
    else if (needs_synchronous_standby(settings) && !json_is_true(json_object_get(server, "synchronous")))
        jt_check_say(items, JT_CHECK_FAILED, "Set synchronous_standby_names; see docs/admins/failover.md.",
                     "%s has several hosts but no synchronous standby, so a failover can lose the latest samples",
                     jt_db_label(db));
    else
        jt_check_say(items, JT_CHECK_OK, NULL, "%s answers: PostgreSQL %s", jt_db_label(db),
                     jt_row_text(server, "version"));
    return 0;
}

int jt_check_schema(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    if (jt_schema_check(exam->db, err) == 0)
        jt_check_say(items, JT_CHECK_OK, NULL, "it is this release's");
    else if (err->errnum == ESTALE || err->errnum == ENOTSUP)
        jt_check_say_error(items, JT_CHECK_FAILED, err);
    else
        return -1;
    return 0;
}

/* The server read its clock between `before` and `after`, so only what lies outside them is skew. */
int jt_check_clock(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    int64_t before = jt_now_ms();
    json_auto_t *server = jt_db_row(exam->db, jt_sql_doctor_server, JT_NO_PARAMS, err);
    int64_t after = jt_now_ms();
    int64_t there = jt_row_number(server, "now_ms");
    if (!server)
        return -1;
    int64_t skew = jt_max(before - there, there - after);
    if (skew > JT_SKEW_MAX)
        jt_check_say(items, JT_CHECK_FAILED, JT_CLOCK_FIX, "this host's clock is %s %s the database's",
                     jt_format_duration(skew).text, before > there ? "ahead of" : "behind");
    else
        jt_check_say(items, JT_CHECK_OK, NULL, "this host's clock agrees with the database's");
    return 0;
}

/* Each hour ingest goes back on purpose, and then needs up to eight calls to catch up. */
static bool is_behind(const json_t *source, int64_t allowance)
{
    bool reviewing =
        jt_known(jt_row_number(source, "reviewed_ms_ago")) && jt_row_number(source, "reviewed_ms_ago") < allowance;
    return jt_row_number(source, "behind_ms") > allowance && !reviewing;
}

/* slurmdbd then returns no rows and no error, so only what is missing can tell. */
static int check_hidden_jobs(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    static const char fix[] = "If slurmdbd.conf has PrivateData=jobs, run: sacctmgr add user jobtally-ingest "
                              "account=root adminlevel=operator. Then load the missed jobs with --sacct-since.";
    g_autofree char *allowance = jt_format("%" PRId64, OVERDUE);
    json_auto_t *rows = jt_db_rows(exam->db, jt_sql_doctor_unreported, JT_PARAMS(JT_LATELY, allowance), err);
    if (!rows)
        return -1;
    json_t *row;
    size_t i;
    json_array_foreach (rows, i, row)
        jt_check_say(items, JT_CHECK_FAILED, fix,
                     "sacct seems to hide other users' jobs on %s, so they are not charged. Jobs that collectors "
                     "saw end and it never showed: %" PRId64 ", such as %s",
                     jt_row_text(row, "cluster"), jt_row_number(row, "jobs"), jt_row_text(row, "example"));
    enum jt_status privacy = json_array_size(rows) ? JT_CHECK_OK : jt_slurm_job_privacy();
    if (privacy == JT_CHECK_OK)
        return 0;
    int64_t shown = jt_db_number(exam->db,
                                 "SELECT EXISTS (SELECT FROM run WHERE source = 'sacct' AND \"user\" <> "
                                 "'jobtally-ingest' AND coalesce(ended_at, now()) > now() - $1::interval)::integer",
                                 JT_PARAMS(JT_LATELY), err);
    if (shown == 0)
        jt_check_say(items, privacy, fix,
                     "Slurm keeps jobs private, and sacct has shown no other user's job in the last " JT_LATELY);
    return shown < 0 ? -1 : 0;
}

int jt_check_sacct(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    if (!exam->ingest->text[JT_SET_SACCT])
        return jt_check_unused(exam, items, "sacct is not set");
    json_auto_t *rows = jt_db_rows(exam->db, jt_sql_doctor_sacct, JT_NO_PARAMS, err);
    json_t *source;
    if (!rows)
        return -1;
    size_t i;
    json_array_foreach (rows, i, source)
        if (is_behind(source, OVERDUE + 10 * exam->ingest->number[JT_SET_SACCT_INTERVAL]))
            jt_check_say(items, JT_CHECK_FAILED,
                         "Start jobtally-ingest. If it runs, its log says why sacct fails. If that cluster is "
                         "gone, see \"Monitoring\" in docs/admins/operations.md.",
                         "the source \"%s\" was last read up to %s ago, so later jobs are not charged",
                         jt_row_text(source, "name"), jt_format_duration(jt_row_number(source, "behind_ms")).text);
    if (!json_array_size(rows))
        jt_check_say(items, JT_CHECK_FAILED, "Start jobtally-ingest.", "ingest has never called sacct");
    else if (check_hidden_jobs(exam, items, err) < 0)
        return -1;
    jt_check_say(items, JT_CHECK_OK, NULL, "ingest keeps up with Slurm's records");
    return 0;
}

int jt_check_set_aside(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_auto_t *row = jt_db_row(exam->db, jt_sql_doctor_set_aside, JT_PARAMS(JT_LATELY), err);
    if (!row)
        return -1;
    if (jt_row_number(row, "recent") > 0)
        jt_check_say(items, JT_CHECK_FAILED,
                     "See: jobtally set-aside list. Mend the cause, and run: jobtally set-aside replay",
                     "records set aside in the last " JT_LATELY ": %" PRId64, jt_row_number(row, "recent"));
    else
        jt_check_say(items, JT_CHECK_OK, NULL,
                     "no record was set aside in the last " JT_LATELY "; earlier: %" PRId64,
                     jt_row_number(row, "all"));
    return 0;
}

int jt_check_missed_offsets(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_auto_t *rows = jt_db_rows(exam->db, jt_sql_doctor_missed_offsets, JT_PARAMS(JT_LATELY), err);
    json_t *row;
    if (!rows)
        return -1;
    size_t i;
    json_array_foreach (rows, i, row)
        jt_check_say(items, JT_CHECK_FAILED,
                     "Raise the topic's retention.ms above your longest outage. To see which runs lack samples, "
                     "run: jobtally audit",
                     "messages of topic %s that expired unread: %" PRId64 ", last noticed at %s",
                     jt_row_text(row, "topic"), jt_row_number(row, "messages"),
                     jt_time_format(jt_row_time(row, "found_at")).text);
    jt_check_say(items, JT_CHECK_OK, NULL, "ingest missed no message of Kafka's in the last " JT_LATELY);
    return 0;
}

static int check_jobs_set_aside(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    g_autoptr(jt_result) result = jt_db_query(exam->db, jt_sql_audit_set_aside, JT_NO_PARAMS);
    json_auto_t *first = NULL;
    int64_t recent = 0;
    for (json_t *row; jt_result_next_json(result, &row);) {
        recent += json_is_true(json_object_get(row, "recent"));
        if (recent && !first)
            first = json_incref(row);
    }
    if (jt_result_end(result, err) < 0)
        return -1;
    if (first)
        jt_check_say(items, JT_CHECK_FAILED, "To list them all, run: jobtally audit. See docs/admins/limits.md.",
                     "jobs whose samples were set aside in the last 7 days: %" PRId64 ", such as %s of %s: %s",
                     recent, jt_row_text(first, "job_id"), jt_row_text(first, "cluster"),
                     jt_row_text(first, "reason"));
    return 0;
}

int jt_check_deriving(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_auto_t *row = jt_db_row(exam->db, jt_sql_doctor_deriving, JT_NO_PARAMS, err);
    if (!row)
        return -1;
    const json_t *first = json_object_get(row, "first");
    if (jt_row_number(row, "failing") > 0)
        jt_check_say(items, JT_CHECK_FAILED,
                     "Mend the cause; ingest tries again every hour. To list them all, run: jobtally audit",
                     "jobs that cannot be derived: %" PRId64 ", such as %s of %s: %s",
                     jt_row_number(row, "failing"), jt_row_text(first, "raw_id"), jt_row_text(first, "cluster"),
                     jt_row_text(first, "failure"));
    if (jt_row_number(row, "overdue_ms") > OVERDUE)
        jt_check_say(items, JT_CHECK_FAILED, "Start jobtally-ingest. If it runs, read its log, or start another.",
                     "a job has waited %s to be derived",
                     jt_format_duration(jt_row_number(row, "overdue_ms")).text);
    if (check_jobs_set_aside(exam, items, err) < 0)
        return -1;
    jt_check_say(items, JT_CHECK_OK, NULL, "no job is overdue, or could not be derived");
    return 0;
}
