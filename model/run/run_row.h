/* run_row.h: a run as the tables run and run_nodes hold it, and the way back from such a row. */
#pragma once

#include "model/run/run.h"

struct jt_run_row {
    struct jt_run run;                                /* first, so that the run's pieces fit the row too */
    char *charge_parts, *findings, *detail, *by_node; /* JSON, or NULL */
    /* These follow from the run. Summaries read them from an index. */
    char *finding_ids;
    int64_t repeat_key, memory_need_bytes;
    bool memory_open;
};
extern const struct jt_field jt_run_row_fields[];
/* clang-format off */
#define JT_RUN_ROW_PIECES JT_RUN_PIECES, { jt_run_row_fields, 0 }
/* clang-format on */
extern const struct jt_piece jt_run_row_pieces[];

/* The row borrows the run's members, and jt_run_row_free frees only the rest. by_node is left out. */
void jt_run_row_make(struct jt_run_row *row, const struct jt_run *run);
void jt_run_row_free(struct jt_run_row *row);
/* The run's by_node, for the caller to free; NULL if the rest of the run implies it. */
char *jt_run_nodes_text(const struct jt_run *run);

/* Moves a row that was read from the database into the list, and leaves it as { 0 }, which is how it must start.
 * Join run_nodes for the run's nodes. After a failure, with EIO, the list ends with the part that was read.
 * A row of the table unstarted goes to runs->unstarted. */
int jt_runs_add_row(struct jt_runs *runs, struct jt_run_row *row, struct jt_error *err);
