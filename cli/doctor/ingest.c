/* The doctor's checks of what ingest has left in the database. */
#include <inttypes.h>

#include "cli/doctor/check.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/db/rows.h"

extern const char jt_sql_doctor_sacct[], jt_sql_doctor_set_aside[], jt_sql_doctor_missed_offsets[],
    jt_sql_doctor_settling[];

#define OVERDUE (15 * JT_MINUTE)

/* Each hour ingest goes back on purpose, and then needs up to eight calls to catch up. */
static bool is_behind(const json_t *source, int64_t allowance)
{
    bool reviewing =
        jt_known(jt_row_number(source, "reviewed_ms_ago")) && jt_row_number(source, "reviewed_ms_ago") < allowance;
    return jt_row_number(source, "behind_ms") > allowance && !reviewing;
}

int jt_check_sacct(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    if (!exam->ingest->text[JT_SET_SACCT])
        return jt_check_unused(exam, items, "sacct is not set");
    json_t *rows = jt_db_rows(exam->db, jt_sql_doctor_sacct, JT_NO_PARAMS, err), *source;
    if (!rows)
        return -1;
    size_t i;
    json_array_foreach (rows, i, source)
        if (is_behind(source, OVERDUE + 10 * exam->ingest->number[JT_SET_SACCT_INTERVAL]))
            jt_check_say(items, JT_CHECK_FAILED,
                         "Start jobtally-ingest. If it runs, its log says why sacct fails. If that cluster is "
                         "gone, see \"Monitoring\" in docs/operations.md.",
                         "the source \"%s\" was last read up to %s ago, so later jobs are not charged",
                         jt_row_text(source, "name"), jt_format_duration(jt_row_number(source, "behind_ms")).text);
    if (!json_array_size(rows))
        jt_check_say(items, JT_CHECK_FAILED, "Start jobtally-ingest.", "ingest has never called sacct");
    jt_check_say(items, JT_CHECK_OK, NULL, "ingest keeps up with Slurm's records");
    json_decref(rows);
    return 0;
}

int jt_check_set_aside(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_t *rows = jt_db_rows(exam->db, jt_sql_doctor_set_aside, JT_PARAMS(JT_LATELY), err);
    if (!rows)
        return -1;
    const json_t *row = json_array_get(rows, 0);
    if (jt_row_number(row, "recent") > 0)
        jt_check_say(items, JT_CHECK_FAILED,
                     "See: jobtally set-aside list. Mend the cause, and run: jobtally set-aside replay",
                     "records set aside in the last " JT_LATELY ": %" PRId64, jt_row_number(row, "recent"));
    else
        jt_check_say(items, JT_CHECK_OK, NULL,
                     "no record was set aside in the last " JT_LATELY "; earlier: %" PRId64,
                     jt_row_number(row, "all"));
    json_decref(rows);
    return 0;
}

int jt_check_missed_offsets(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_t *rows = jt_db_rows(exam->db, jt_sql_doctor_missed_offsets, JT_PARAMS(JT_LATELY), err), *row;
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
    json_decref(rows);
    return 0;
}

int jt_check_settling(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    json_t *rows = jt_db_rows(exam->db, jt_sql_doctor_settling, JT_NO_PARAMS, err);
    if (!rows)
        return -1;
    const json_t *row = json_array_get(rows, 0), *first = json_object_get(row, "first");
    if (jt_row_number(row, "failing") > 0)
        jt_check_say(items, JT_CHECK_FAILED,
                     "Mend the cause; ingest tries again every hour. To list them all, run: jobtally audit",
                     "jobs that cannot be settled: %" PRId64 ", such as %s of %s: %s",
                     jt_row_number(row, "failing"), jt_row_text(first, "raw_id"), jt_row_text(first, "cluster"),
                     jt_row_text(first, "failure"));
    if (jt_row_number(row, "overdue_ms") > OVERDUE)
        jt_check_say(items, JT_CHECK_FAILED, "Start jobtally-ingest. If it runs, read its log, or start another.",
                     "a job has waited %s to be settled",
                     jt_format_duration(jt_row_number(row, "overdue_ms")).text);
    jt_check_say(items, JT_CHECK_OK, NULL, "no job is overdue, or has failed to settle");
    json_decref(rows);
    return 0;
}
