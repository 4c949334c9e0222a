#include "ingest/derive/stored_runs.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "model/run/run_row.h"

extern const char jt_sql_read_key_runs[];

struct jt_stored_runs {
    struct jt_run_row row; /* read ahead; first, so that a row's pieces fit the reader too */
    int64_t place;         /* of that row's key */
    bool has_row;
    int64_t next_place;
    struct jt_result *result;
};

static void read_ahead(struct jt_stored_runs *reader)
{
    static const struct jt_field place[] = { JT_FIELD(jt_stored_runs, place, COUNT), { 0 } };
    static const struct jt_piece pieces[] = { JT_RUN_ROW_PIECES, { place, 0 }, { 0 } };
    reader->has_row = jt_result_next(reader->result, pieces, reader);
}

struct jt_stored_runs *jt_stored_runs_open(const struct jt_key_params *keys, struct jt_db *db)
{
    struct jt_stored_runs *reader = jt_alloc(1, sizeof *reader);
    reader->result = jt_db_cursor(db, jt_sql_read_key_runs, JT_PARAMS(JT_KEY_VALUES(*keys)));
    read_ahead(reader);
    return reader;
}

void jt_stored_runs_free(struct jt_stored_runs *reader)
{
    if (!reader)
        return;
    for (const struct jt_piece *piece = jt_run_row_pieces; piece->fields; piece++)
        jt_fields_free(piece->fields, (char *)&reader->row + piece->offset);
    jt_result_free(reader->result);
    free(reader);
}

int jt_stored_runs_next(struct jt_stored_runs *reader, struct jt_runs *runs, struct jt_error *err)
{
    struct jt_error mended_by_deriving;
    bool damaged = false;
    for (; reader->has_row && reader->place == reader->next_place; read_ahead(reader))
        damaged |= jt_runs_add_row(runs, &reader->row, &mended_by_deriving) < 0;
    reader->next_place++;
    if (damaged)
        jt_runs_free(runs);
    return reader->has_row ? 0 : jt_result_end(reader->result, err);
}
