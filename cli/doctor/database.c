/* The doctor's checks of the database itself. */
#include <errno.h>

#include "cli/doctor/check.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/migrate.h"
#include "lib/db/open.h"
#include "lib/db/rows.h"

extern const char jt_sql_doctor_server[];

int jt_check_database(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    const struct jt_settings *settings = exam->ingest;
    bool named = settings->text[JT_SET_DATABASE] != NULL;
    if (!named && settings->text[JT_SET_SERVER]) {
        jt_fail(err, ENOENT, "this host asks a server, and has no database setting");
        return jt_hint(err, "Run this where ingest runs.");
    }
    struct jt_db *db = jt_db_reach(settings, JT_PRIVATE_RUNNING, err);
    if (!db && !named && err->errnum == ESRCH)
        return jt_hint(err, "Start it with any command that reads it, such as: jobtally jobs");
    if (!db && !named && exam->settings_in_doubt)
        return jt_check_unused(exam, items, "database is not set");
    json_t *rows = db ? jt_db_rows(db, jt_sql_doctor_server, JT_NO_PARAMS, err) : NULL;
    const json_t *server = json_array_get(rows, 0);
    if (!db && !named && err->errnum == ENOENT)
        jt_error_advise(err, "Set database in jobtally.conf; or, for a private one, run: jobtally init");
    if (!rows)
        jt_check_say_error(items, JT_CHECK_FAILED, err);
    else if (json_is_true(json_object_get(server, "read_only")))
        jt_check_say(items, JT_CHECK_FAILED,
                     "Point ingest at the primary, and leave default_transaction_read_only off.", "%s is read-only",
                     jt_db_label(db));
    else
        jt_check_say(items, JT_CHECK_OK, NULL, "%s answers: PostgreSQL %s", jt_db_label(db),
                     jt_row_text(server, "version"));
    json_decref(rows);
    jt_db_close(db);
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

/* The server read its clock between our two readings, so only what lies outside them is skew. */
int jt_check_clock(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    int64_t before = jt_now_ms();
    json_t *rows = jt_db_rows(exam->db, jt_sql_doctor_server, JT_NO_PARAMS, err);
    int64_t after = jt_now_ms(), there = jt_row_number(json_array_get(rows, 0), "now_ms");
    if (!rows)
        return -1;
    json_decref(rows);
    int64_t skew = jt_max(before - there, there - after);
    if (skew > JT_SKEW_MAX)
        jt_check_say(items, JT_CHECK_FAILED, JT_CLOCK_FIX, "this host's clock is %s %s the database's",
                     jt_format_duration(skew).text, before > there ? "ahead of" : "behind");
    else
        jt_check_say(items, JT_CHECK_OK, NULL, "this host's clock agrees with the database's");
    return 0;
}
