#include "ingest/derive/tables.h"

#include "model/run/days.h"
#include "model/run/run_row.h"

static void add_runs(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++) {
        struct jt_run_row row;
        jt_run_row_make(&row, &key->runs->items[i]);
        jt_copy_add(copy, &row);
        jt_run_row_free(&row);
    }
}

static void add_nodes(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++) {
        const struct jt_run *run = &key->runs->items[i];
        g_autofree char *by_node = jt_run_nodes_text(run);
        if (by_node)
            jt_copy_add(copy, &(struct jt_run_row){ .run = *run, .by_node = by_node });
    }
}

static void add_day(void *copy, const struct jt_run_day *day)
{
    jt_copy_add(copy, day);
}

static void add_days(struct jt_copy *copy, const struct jt_derived *key)
{
    for (size_t i = 0; i < key->runs->count; i++)
        jt_run_visit_days(&key->runs->items[i], key->zone, add_day, copy);
}

static const struct jt_piece day_pieces[] = { { jt_run_day_fields, 0 }, { 0 } };

const struct jt_derived_table jt_derived_tables[] = {
    { "run", jt_run_row_pieces, add_runs },
    { "run_nodes", jt_run_row_pieces, add_nodes },
    { "run_day", day_pieces, add_days },
};
const size_t jt_derived_table_count = G_N_ELEMENTS(jt_derived_tables);
