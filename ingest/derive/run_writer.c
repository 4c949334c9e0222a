#include "ingest/derive/run_writer.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/db/copy.h"
#include "model/run/days.h"
#include "model/run/run_row.h"

/* What a ledger entry has besides its day's row. */
struct entry {
    struct jt_run_day day;
    char *kind;
    int64_t started_at, submitted_at, rate_version;
};
static const struct jt_field entry_fields[] = {
    JT_FIELD(entry, kind, TEXT),
    JT_FIELD(entry, started_at, TIME),
    JT_FIELD(entry, submitted_at, TIME),
    JT_FIELD(entry, rate_version, COUNT),
    { 0 },
};
static const struct jt_piece day_pieces[] = { { jt_run_day_fields, 0 }, { 0 } };
static const struct jt_piece entry_pieces[] = { { entry_fields, 0 },
                                                { jt_run_day_fields, offsetof(struct entry, day) },
                                                { 0 } };

enum { RUNS, NODES, DAYS, LEDGER, TABLES };
static const struct {
    const char *name;
    const struct jt_piece *pieces;
} tables[TABLES] = {
    [RUNS] = { "run", jt_run_row_pieces },
    [NODES] = { "run_nodes", jt_run_row_pieces },
    [DAYS] = { "run_day", day_pieces },
    [LEDGER] = { "ledger", entry_pieces },
};

struct jt_run_writer {
    struct jt_copy *copies[TABLES];
    const struct jt_run *to_post; /* while its days are added */
};

struct jt_run_writer *jt_run_writer_open(struct jt_db *db, struct jt_error *err)
{
    struct jt_run_writer *writer = jt_alloc(1, sizeof *writer);
    for (size_t i = 0; i < TABLES; i++)
        if (!(writer->copies[i] = jt_copy_open(db, tables[i].name, tables[i].pieces, err))) {
            jt_run_writer_close(writer);
            return NULL;
        }
    return writer;
}

void jt_run_writer_close(struct jt_run_writer *writer)
{
    for (size_t i = 0; writer && i < TABLES; i++)
        jt_copy_close(writer->copies[i]);
    free(writer);
}

static void add_day(void *context, const struct jt_run_day *day)
{
    struct jt_run_writer *writer = context;
    const struct jt_run *run = writer->to_post;
    jt_copy_add(writer->copies[DAYS], day);
    if (run && day->charged_us)
        jt_copy_add(writer->copies[LEDGER], &(struct entry){ *day, "usage", run->record.started_at,
                                                             run->record.submitted_at, run->charge.rate_version });
}

void jt_run_writer_add(struct jt_run_writer *writer, const struct jt_run *run, GTimeZone *zone, bool post)
{
    struct jt_run_row row;
    jt_run_row_make(&row, run);
    jt_copy_add(writer->copies[RUNS], &row);
    if (row.by_node)
        jt_copy_add(writer->copies[NODES], &row);
    jt_run_row_free(&row);
    writer->to_post = post && run->booked ? run : NULL;
    jt_run_visit_days(run, zone, add_day, writer);
}

int jt_run_writer_send(struct jt_run_writer *writer, struct jt_db *db, struct jt_error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < TABLES; i++)
        result = jt_copy_send(writer->copies[i], db, err);
    jt_run_writer_discard(writer);
    return result;
}

void jt_run_writer_discard(struct jt_run_writer *writer)
{
    for (size_t i = 0; i < TABLES; i++)
        jt_copy_discard(writer->copies[i]);
}
