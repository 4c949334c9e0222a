#include "ingest/import/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ingest/import/restore_history.h"
#include "ingest/store/batch.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/rows.h"
#include "model/export/dump.h"
#include "record/spool.h"

enum { LOGGED_MAX = 10, PROGRESS_EVERY = 1000 };

struct restore {
    struct jt_input *input;
    const struct jt_import_options *options;
    struct jt_import_counts counts; /* the caller gets them only once all is stored */
    struct jt_history_restore history;
    struct jt_batch batch;
    struct jt_buffer content; /* the pieces so far of something set aside, in base64 */
    struct jt_line line;
    int64_t lines, logged;
    bool whole, ended;
};

bool jt_restore_recognises(const struct jt_input *input)
{
    return g_regex_match_simple("^\\{\\s*\"" JT_DUMP_MARK "\"", jt_input_head(input), G_REGEX_RAW, 0);
}

static int store_batch(struct restore *r, struct jt_error *err)
{
    struct jt_batch *batch = &r->batch;
    for (size_t i = 0; i < json_array_size(batch->set_aside); i++, r->counts.set_aside++) {
        const json_t *row = json_array_get(batch->set_aside, i);
        if (++r->logged <= LOGGED_MAX)
            jt_log("%s: %s", jt_row_text(row, "place"), jt_row_text(row, "reason"));
    }
    r->counts.node_records += (int64_t)batch->record_count;
    struct jt_stored stored = { 0 };
    int result = r->options->db ? jt_batch_write(batch, r->options->db, &stored, err) : 0;
    r->counts.new_runs += stored.new_runs;
    r->counts.updated += stored.updated_runs;
    json_decref(stored.set_aside);
    jt_batch_free(batch);
    return result;
}

static int add_statement(struct restore *r, const json_t *data, struct jt_error *problem)
{
    struct jt_sched_record statement;
    jt_fields_init(jt_sched_record_fields, &statement);
    bool good = jt_fields_from_json(jt_sched_record_fields, &statement, data, problem) == 0 &&
                jt_sched_record_check(&statement, problem) == 0;
    if (good) {
        jt_import_count(&r->counts, &statement);
        jt_batch_add_sched_record(&r->batch, &statement);
    }
    jt_fields_free(jt_sched_record_fields, &statement);
    return good ? 0 : -1;
}

/* Whoever imports a file vouches for the owners that it names. */
static int add_record(struct restore *r, const json_t *data, const char *place, struct jt_error *problem)
{
    enum { OWNER_MAX = 256 };
    const char *owner = jt_row_text(data, "owner");
    if (owner && strlen(owner) > OWNER_MAX)
        return jt_fail(problem, EINVAL, "the record's owner is longer than %d bytes", OWNER_MAX);
    struct jt_channel from = {
        .place = place, .owner = owner && *owner ? owner : NULL, .cluster = true, .segments = true
    };
    struct jt_buffer bytes = { 0 };
    int result = jt_record_from_json(data, &bytes, problem);
    if (result == 0)
        jt_batch_add_records(&r->batch, bytes.data, bytes.size, &from);
    jt_buffer_free(&bytes);
    return result;
}

static int add_fact(struct restore *r, bool statement, const json_t *data, struct jt_error *err)
{
    struct jt_error problem;
    char *place = jt_format("%s:%" PRId64, jt_input_name(r->input), r->line.number);
    if ((statement ? add_statement(r, data, &problem) : add_record(r, data, place, &problem)) < 0)
        jt_batch_set_aside(&r->batch, r->line.text, strlen(r->line.text), &(struct jt_channel){ .place = place },
                           problem.text);
    free(place);
    return jt_batch_is_full(&r->batch) ? store_batch(r, err) : 0;
}

static int add_set_aside(struct restore *r, json_t *data, struct jt_error *err)
{
    const char *piece = jt_row_text(data, "content");
    if (!piece || r->content.size > 2 * JT_SPOOL_FILE_MAX)
        return jt_fail(err, EINVAL, "the content of what was set aside is missing or too large");
    jt_buffer_puts(&r->content, piece);
    if (json_is_true(json_object_get(data, "more")))
        return 0;
    json_object_set_new(data, "content", json_string(r->content.data));
    jt_buffer_free(&r->content);
    if (!r->options->db)
        return 0;
    /* It has a batch of its own, so that it does not count as set aside by this import. */
    g_auto(jt_batch) batch = { .set_aside = json_pack("[O]", data) };
    struct jt_stored stored;
    int result = jt_batch_write(&batch, r->options->db, &stored, err);
    json_decref(stored.set_aside);
    return result;
}

static int take_head(struct restore *r, const json_t *head, struct jt_error *err)
{
    if (jt_row_number(head, JT_DUMP_MARK) != JT_DUMP_VERSION) {
        jt_fail(err, ENOTSUP, "the export is not of version %d, the only one that this jobtally knows",
                JT_DUMP_VERSION);
        return jt_hint(err, "Upgrade this program.");
    }
    r->whole = json_is_true(json_object_get(head, "whole"));
    if (!r->whole || r->options->restores != JT_RESTORE_ALL)
        return 0;
    /* Runs before it were read in the zone that it may replace, and may or may not be in the ledger by now. */
    if (!r->counts.exports && (r->counts.finished || r->counts.open || r->counts.events)) {
        jt_fail(err, EINVAL, "a whole export cannot follow a scheduler's records in one import");
        return jt_hint(err, "Import it first, into an empty database, or give --facts-only.");
    }
    return jt_history_restore_begin(&r->history, jt_row_text(head, "timezone"), err);
}

static int take_end(struct restore *r, const json_t *data, struct jt_error *err)
{
    int64_t written = jt_or(jt_row_number(data, "lines"), 0);
    r->ended = true;
    if (written != r->lines || r->content.size)
        return jt_fail(err, EINVAL, "the export was written with %" PRId64 " lines, and has %" PRId64, written,
                       r->lines);
    return jt_history_restore_flush(&r->history, err) < 0 ? -1 : store_batch(r, err);
}

static int take_line(struct restore *r, const json_t *line, struct jt_error *err)
{
    const char *type = jt_row_text(line, "type");
    json_t *data = json_object_get(line, "data");
    if (r->ended)
        return jt_fail(err, EINVAL, "there is more after the export's last line");
    if (++r->lines == 1)
        return take_head(r, line, err);
    if (!type || !json_is_object(data))
        return jt_fail(err, EINVAL, "the line has no \"type\" and \"data\"");
    if (strcmp(type, "statement") == 0 || strcmp(type, "record") == 0)
        return add_fact(r, strcmp(type, "statement") == 0, data, err);
    if (strcmp(type, "set_aside") == 0)
        return add_set_aside(r, data, err);
    if (strcmp(type, "end") == 0)
        return take_end(r, data, err);
    for (const struct jt_history *history = jt_histories; r->whole && history->type; history++)
        if (strcmp(type, history->type) == 0)
            return r->options->restores == JT_RESTORE_ALL ? jt_history_restore_add(&r->history, history, data, err)
                                                          : 0;
    return jt_fail(err, EINVAL, "a line of the type \"%.40s\" does not belong in this export", type);
}

static int read_lines(struct restore *r, struct jt_error *err)
{
    int more;
    while ((more = jt_input_line(r->input, &r->line, err)) > 0) {
        if (!*r->line.text)
            continue;
        json_error_t problem;
        json_t *line = json_loads(r->line.text, 0, &problem);
        if (!line && r->line.unterminated && !r->ended)
            break;
        /* It may have been a grant or a refund, so it cannot just be set aside. */
        int result =
            line ? take_line(r, line, err) : jt_fail(err, EINVAL, "the line is not JSON: %s", problem.text);
        json_decref(line);
        if (result < 0)
            return jt_wrap(err, "%s:%" PRId64, jt_input_name(r->input), r->line.number);
        if (r->lines % PROGRESS_EVERY == 0 && r->options->on_progress)
            r->options->on_progress(jt_input_progress(r->input), &r->counts);
    }
    if (more < 0 || r->ended)
        return more < 0 ? -1 : 0;
    jt_fail(err, EINVAL, "%s is cut short after line %" PRId64, jt_input_name(r->input), r->lines);
    return jt_hint(err, "Export or copy it again.");
}

int jt_restore(struct jt_input *input, const struct jt_import_options *options, struct jt_import_counts *counts,
               struct jt_error *err)
{
    struct jt_db *db = options->db;
    struct restore r = { .input = input, .options = options, .counts = *counts, .history = { .db = db } };
    int result = db && jt_db_begin(db, err) < 0 ? -1 : read_lines(&r, err);
    if (db)
        result = jt_db_end(db, result, err);
    r.counts.exports++;
    r.counts.new_history += r.history.added;
    if (result == 0)
        *counts = r.counts;
    jt_history_restore_free(&r.history);
    jt_batch_free(&r.batch);
    jt_buffer_free(&r.content);
    return result < 0 ? jt_wrap(err, "nothing of the export was stored") : 0;
}
