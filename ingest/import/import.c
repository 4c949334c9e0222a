#include "ingest/import/import.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/import/restore.h"
#include "ingest/readers/reader.h"
#include "ingest/store/batch.h"
#include "ingest/store/withheld.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

extern const char jt_sql_add_readings[];

enum { LOGGED_MAX = 10, PROGRESS_EVERY = 1000, READING_BYTES = 1000, READINGS_FULL = 4 << 20 };

/* The surest signs come first: a job's name can imitate a loose format. */
static const struct jt_reader *const readers[] = {
    &jt_sacct_json_reader,   &jt_qstat_reader, &jt_jobcomp_json_reader, &jt_pbs_log_reader,
    &jt_jobcomp_text_reader, &jt_swf_reader,   &jt_sacct_text_reader,
};

const struct jt_reader *jt_reader_named(const char *name)
{
    for (size_t i = 0; i < JT_COUNT(readers); i++)
        if (jt_text_equal(readers[i]->name, name))
            return readers[i];
    return NULL;
}

struct jt_import {
    const struct jt_import_options *options;
    const struct jt_reader *reader;
    struct jt_import_counts *counts;
    struct jt_batch batch;
    json_t *readings; /* rows of set_aside_reading, for what the batch sets aside */
    size_t reading_bytes;
    int64_t logged, seen;
};

static int store(struct jt_import *import, struct jt_error *err)
{
    struct jt_import_counts *counts = import->counts;
    struct jt_stored stored = { 0 };
    if (!import->options->db) {
        jt_batch_free(&import->batch);
        return 0;
    }
    if (jt_batch_commit(&import->batch, import->options->db, &stored, err) < 0)
        return -1;
    counts->new_runs += stored.new_runs;
    counts->updated += stored.updated_runs;
    json_decref(stored.set_aside);
    if (import->reading_bytes && jt_db_do_for(import->options->db, jt_sql_add_readings, import->readings, err) < 0)
        return -1;
    json_array_clear(import->readings);
    import->reading_bytes = 0;
    return 0;
}

static int go_on(struct jt_reading *reading, struct jt_error *err)
{
    struct jt_import *import = reading->import;
    if (++import->seen % PROGRESS_EVERY == 0 && import->options->on_progress)
        import->options->on_progress(jt_input_progress(reading->input), import->counts);
    return jt_batch_is_full(&import->batch) || import->reading_bytes >= READINGS_FULL ? store(import, err) : 0;
}

int jt_reading_set_aside(struct jt_reading *reading, int64_t line, const char *evidence,
                         const struct jt_error *problem, struct jt_error *err)
{
    struct jt_import *import = reading->import;
    char *place = jt_format("%s:%" PRId64, jt_input_name(reading->input), line);
    const char *kept = *evidence ? evidence : place;
    struct jt_error shown = *problem;
    if (!*evidence && reading->unkept)
        jt_withhold(&import->batch, reading->unkept, strlen(reading->unkept), place, problem->text);
    else
        jt_batch_set_aside(&import->batch, kept, strlen(kept), &(struct jt_channel){ .place = place },
                           problem->text);
    jt_wrap(&shown, "%s", place);
    if (import->options->last_problem)
        *import->options->last_problem = *problem;
    else if (++import->logged <= LOGGED_MAX)
        jt_log_error(&shown);
    import->counts->set_aside++;
    free(place);
    return go_on(reading, err);
}

int jt_reading_refuse(struct jt_reading *reading, int64_t line, const char *evidence,
                      const struct jt_error *problem, struct jt_error *err)
{
    struct jt_import *import = reading->import;
    if (*evidence && import->options->db && !reading->unreplayable) {
        char *content = g_base64_encode((const guchar *)evidence, strlen(evidence));
        json_array_append_new(import->readings,
                              json_pack("{ss s{ss ss ss* ss* ss*}}", "content", content, "reading", "reader",
                                        import->reader->name, "timezone", g_time_zone_get_identifier(reading->zone),
                                        "cluster", import->options->cluster, "columns", reading->columns, "prelude",
                                        reading->prelude));
        import->reading_bytes += READING_BYTES + (reading->prelude ? strlen(reading->prelude) : 0);
        g_free(content);
    }
    return jt_reading_set_aside(reading, line, evidence, problem, err);
}

void jt_import_count(struct jt_import_counts *counts, const struct jt_sched_record *statement)
{
    if (statement->event)
        counts->events++;
    else if (jt_known(statement->ended_at))
        counts->finished++;
    else
        counts->open++;
}

int jt_reading_run(struct jt_reading *reading, struct jt_sched_record *statement, int64_t line,
                   const char *evidence, struct jt_error *err)
{
    struct jt_import *import = reading->import;
    struct jt_error problem;
    if (!statement->cluster)
        statement->cluster =
            jt_strdup(import->options->cluster ? import->options->cluster : import->reader->default_cluster);
    bool good = jt_sched_record_check(statement, &problem) == 0;
    const struct jt_import_options *options = import->options;
    int shown = good && options->on_run ? options->on_run(options->context, statement, line, err) : 0;
    if (good)
        jt_import_count(import->counts, statement);
    if (good && shown == 0 && options->loader)
        shown = jt_loader_add(options->loader, statement, err);
    else if (good && options->db)
        jt_batch_add_sched_record(&import->batch, statement);
    jt_fields_free(jt_sched_record_fields, statement);
    if (shown < 0)
        return -1;
    return good ? go_on(reading, err) : jt_reading_refuse(reading, line, evidence, &problem, err);
}

void jt_reading_never_ran(struct jt_reading *reading)
{
    reading->import->counts->never_ran++;
}

static int read_with_its_reader(struct jt_reading *reading, struct jt_error *err)
{
    const char *head = jt_input_head(reading->input), *name = jt_input_name(reading->input);
    const struct jt_reader *given = reading->import->options->reader;
    if (reading->import->options->restores && jt_restore_recognises(reading->input))
        return jt_restore(reading->input, reading->import->options, reading->import->counts, err);
    for (size_t i = 0; i < JT_COUNT(readers); i++)
        if (given ? readers[i] == given : readers[i]->recognises(reading))
            return (reading->import->reader = readers[i])->read(reading, err);
    if (!head[strspn(head, " \t\n")]) {
        jt_fail(err, EINVAL, "%s is empty", name);
        return jt_hint(err, "Check that the command that made it worked.");
    }
    jt_fail(err, EINVAL, "%s is in no format that jobtally knows", name);
    return jt_hint(err, "It reads sacct -P, sacct --json, Slurm's jobcomp records, PBS and Torque accounting logs, "
                        "qstat -F json and SWF. For sacct text without a header, give --columns.");
}

int jt_import_input(struct jt_input *input, const struct jt_import_options *options,
                    struct jt_import_counts *counts, struct jt_error *err)
{
    struct jt_import import = { .options = options, .counts = counts, .readings = json_array() };
    struct jt_reading reading = { input, options->zone, options->columns, &import };
    struct jt_error later;
    int result = reading.input ? read_with_its_reader(&reading, err) : -1;
    if (store(&import, result < 0 ? &later : err) < 0)
        result = -1;
    if (import.logged > LOGGED_MAX)
        jt_log("%s: %" PRId64 " more records cannot be used", jt_input_name(reading.input),
               import.logged - LOGGED_MAX);
    if (input)
        counts->next_line = jt_input_line_number(input);
    jt_batch_free(&import.batch);
    json_decref(import.readings);
    jt_input_close(reading.input);
    return result;
}

int jt_import_file(const char *path, const struct jt_import_options *options, struct jt_import_counts *counts,
                   struct jt_error *err)
{
    return jt_import_input(jt_input_open(path, err), options, counts, err);
}
