#include "ingest/import/replay.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/import/restore.h"
#include "ingest/readers/slurm/sacct_row.h"
#include "ingest/store/batch.h"
#include "ingest/store/set_aside.h"
#include "lib/base/identity.h"

enum { LINE_VALUES_MAX = 500000 };

struct attempt {
    const json_t *row, *reading;
    const struct jt_replay_terms *terms;
    struct jt_buffer content;
    struct jt_batch batch;
    struct jt_error problem; /* ENOTSUP: it was not even tried */
};

static bool is_named(uid_t uid, const char *name)
{
    g_autofree char *own = jt_user_name(uid);
    return jt_text_equal(own, name);
}

/* As in a spool, only root, our own account and the directory's owner speak for it. Kafka and HTTPS name no owner.
 */
static bool speaks_for_cluster(const struct attempt *a, const char *owner)
{
    if (!owner || jt_text_equal(owner, a->terms->trusted) || is_named(0, owner) || is_named(geteuid(), owner))
        return true;
    struct stat status;
    g_autofree char *directory = g_path_get_dirname(jt_row_text(a->row, "place"));
    return g_path_is_absolute(directory) && stat(directory, &status) == 0 && is_named(status.st_uid, owner);
}

static int read_records(struct attempt *a)
{
    const char *owner = jt_row_text(a->row, "owner");
    struct jt_channel from = { jt_row_text(a->row, "place"), owner, .cluster = speaks_for_cluster(a, owner) };
    jt_batch_add_records(&a->batch, a->content.data, a->content.size, &from);
    return 0;
}

/* A record with stray bytes was kept as the file had it. Any other is text already, and is not converted again. */
static char *content_as_text(const struct attempt *a)
{
    bool is_text = g_utf8_validate_len(a->content.data, a->content.size, NULL);
    return jt_decode(is_text ? NULL : a->terms->encoding, a->content.data, a->content.size).data;
}

/* The live source set the row aside with a | after each field. The last field, the name, may hold more of them. */
static int read_sacct_row(struct attempt *a)
{
    const char *fields[JT_SACCT_FIELD_COUNT] = { 0 };
    g_autofree char *row = content_as_text(a);
    char *end = strrchr(row, '|'), *rest = row;
    for (size_t i = JT_SACCT_FIRST_KEPT; i < JT_SACCT_ASKED - 1; i++)
        fields[jt_sacct_asked[i]] = strsep(&rest, "|");
    if (!rest || rest > end || end[1 + strspn(end + 1, "\r\n")])
        return jt_fail(&a->problem, EINVAL, "the row does not have the fields that were asked for");
    *end = '\0';
    fields[JT_SACCT_NAME] = rest;
    if (*fields[JT_SACCT_CONSTRAINTS] && strchr(rest, '|'))
        return jt_fail(&a->problem, EINVAL, "the row does not show where the constraints end and the name begins");
    if (strchr(fields[JT_SACCT_RAW_ID], '.')) /* a step is of no use without its job */
        return 0;
    struct jt_sched_record run = jt_blank_record();
    int outcome = jt_sacct_live_record(&run, fields, &a->problem);
    if (outcome == JT_TO_KEEP)
        jt_batch_add_sched_record(&a->batch, &run);
    jt_fields_free(jt_sched_record_fields, &run);
    return outcome;
}

static int take_run(void *attempt, struct jt_sched_record *run, int64_t line, struct jt_error *err)
{
    (void)line, (void)err;
    jt_batch_add_sched_record(&((struct attempt *)attempt)->batch, run);
    return 0;
}

static int note_problem(void *attempt, const struct jt_reading *reading, const struct jt_rejected *rejected,
                        struct jt_error *err)
{
    (void)rejected, (void)err;
    ((struct attempt *)attempt)->problem = reading->problem;
    return 0;
}

static int read_scheduler_record(struct attempt *a)
{
    const char *prelude = jt_row_text(a->reading, "prelude"), *zone_name = jt_row_text(a->reading, "timezone");
    g_autoptr(GTimeZone) zone = zone_name ? g_time_zone_new_identifier(zone_name) : NULL;
    struct jt_read_options how = {
        .zone = zone,
        .cluster = jt_row_text(a->reading, "cluster"),
        .columns = jt_row_text(a->reading, "columns"),
        .reader = jt_reader_named(jt_row_text(a->reading, "reader")),
        .on_run = take_run,
        .on_rejected = note_problem,
        .context = a,
        .quiet = true,
        .delimiter = a->terms->delimiter ? a->terms->delimiter : jt_row_text(a->reading, "delimiter"),
        .time_format = a->terms->time_format ? a->terms->time_format : jt_row_text(a->reading, "time_format")
    };
    if (!zone || !how.reader)
        return jt_fail(&a->problem, ENOTSUP, "its format or its time zone is unknown here");
    g_autofree char *record = content_as_text(a);
    g_autofree char *text = prelude ? jt_format("%s\n%s\n", prelude, record) : jt_format("%s\n", record);
    g_autoptr(jt_input) input = jt_input_open_bytes("the record", text, strlen(text), &a->problem);
    struct jt_import_counts counts = { 0 };
    if (!input || jt_read_input(input, &how, &counts, &a->problem) < 0 || counts.set_aside)
        return -1;
    if (counts.finished + counts.open + counts.events + counts.never_ran != 1)
        return jt_fail(&a->problem, ENOTSUP, "alone, it does not read as one record; import its source again");
    return 0;
}

static int read_export_line(struct attempt *a)
{
    if (jt_json_within_limits(a->content.data, a->content.size, LINE_VALUES_MAX, &a->problem) < 0)
        return -1;
    json_auto_t *line = json_loadb(a->content.data, a->content.size, 0, NULL);
    if (!json_is_object(json_object_get(line, "data")))
        return jt_fail(&a->problem, EINVAL, "it is not a line of an export");
    struct jt_import_counts unused = { 0 };
    return jt_restore_fact(&a->batch, line, jt_row_text(a->row, "place"), &unused, &a->problem);
}

/* Fills the batch, or fails with a->problem. */
static int read_again(struct attempt *a)
{
    const char *kind = jt_row_text(a->row, "kind");
    if (jt_text_equal(kind, "records"))
        return read_records(a);
    if (jt_text_equal(kind, "sacct"))
        return read_sacct_row(a);
    if (jt_text_equal(kind, "scheduler"))
        return read_scheduler_record(a);
    if (jt_text_equal(kind, "export") && !a->terms->named) /* a job's name can look the same */
        return jt_fail(&a->problem, ENOTSUP,
                       "a line of an export is replayed only by its id; check its place first");
    if (jt_text_equal(kind, "export") || jt_text_equal(kind, "conflict"))
        return read_export_line(a);
    if (jt_text_equal(kind, "withheld"))
        return jt_fail(&a->problem, ENOTSUP, "only its place and at most a hash were kept; read its source again");
    return jt_fail(&a->problem, ENOTSUP, "it is not known to be a whole record; import its source again");
}

/* Writing the batch sets its bad parts aside again. If the deleted row is back after that, nothing was usable. */
static const char *store(struct attempt *a, struct jt_db *db, struct jt_error *err)
{
    struct jt_params digest = JT_PARAMS(jt_row_text(a->row, "digest"));
    json_auto_t *back = NULL;
    if (jt_db_script(db, "SAVEPOINT attempt", err) == 0 &&
        jt_db_do(db, "DELETE FROM set_aside WHERE digest = decode($1, 'hex')", digest, err) == 0 &&
        jt_batch_write(&a->batch, db, err) == 0)
        back =
            jt_db_rows(db, "SELECT to_json(reason) FROM set_aside WHERE digest = decode($1, 'hex')", digest, err);
    const char *outcome = json_array_size(a->batch.stored.set_aside) ? "partly_stored" : "stored";
    const json_t *conflict = json_array_get(a->batch.stored.conflicts, 0);
    if (back && conflict)
        jt_fail(&a->problem, EINVAL, "%s", jt_row_text(conflict, "reason"));
    else if (json_array_size(back))
        jt_fail(&a->problem, EINVAL, "%s", json_string_value(json_array_get(back, 0)));
    else if (!back && err->errnum == ERANGE)
        a->problem = *err;
    else if (!back)
        outcome = NULL;
    if (a->problem.errnum)
        outcome = jt_db_script(db, "ROLLBACK TO attempt", err) < 0 ? NULL : "refused";
    return outcome;
}

static int record_outcome(struct attempt *a, json_t *row, const char *outcome, struct jt_db *db,
                          struct jt_error *err)
{
    const char *digest = jt_row_text(row, "digest");
    g_autofree char *reason = a->problem.errnum ? jt_text_utf8(a->problem.text) : NULL;
    bool discarded = reason && a->terms->discards;
    json_object_set_new(row, "outcome", json_string(discarded ? "discarded" : outcome));
    json_object_set_new(row, "reason", reason ? json_string(reason) : json_null());
    if (discarded)
        return jt_db_do(db, "DELETE FROM set_aside WHERE digest = decode($1, 'hex')", JT_PARAMS(digest), err);
    if (!jt_text_equal(outcome, "refused"))
        return 0;
    return jt_db_do(db, "UPDATE set_aside SET reason = $2 WHERE digest = decode($1, 'hex')",
                    JT_PARAMS(digest, reason), err);
}

static int try_locked(struct attempt *a, json_t *row, struct jt_db *db, struct jt_error *err)
{
    json_auto_t *readings = jt_db_rows(
        db, "SELECT coalesce(reading, 'null') FROM set_aside WHERE digest = decode($1, 'hex') FOR UPDATE",
        JT_PARAMS(jt_row_text(row, "digest")), err);
    if (!readings || jt_set_aside_content(db, row, &a->content, err) < 0)
        return -1;
    a->reading = json_array_get(readings, 0);
    if (read_again(a) < 0)
        return record_outcome(a, row, a->problem.errnum == ENOTSUP ? "not_replayable" : "refused", db, err);
    const char *outcome = store(a, db, err);
    return outcome ? record_outcome(a, row, outcome, db, err) : -1;
}

int jt_replay(struct jt_db *db, json_t *row, const struct jt_replay_terms *terms, struct jt_error *err)
{
    struct attempt attempt = { .row = row, .terms = terms, .batch.vouched = terms->forces };
    int result = jt_db_begin(db, err) < 0 ? -1 : jt_db_end(db, try_locked(&attempt, row, db, err), err);
    jt_buffer_free(&attempt.content);
    jt_batch_free(&attempt.batch);
    return result;
}
