/* run_row.h: a run as the tables run and run_nodes hold it. jt_run_from_row is the way back. */
#pragma once

#include "model/run/run.h"

struct jt_run_row {
    struct jt_run run;                                /* first; a shallow copy */
    char *charge_parts, *findings, *detail, *by_node; /* JSON, or NULL */
};
extern const struct jt_piece jt_run_row_pieces[];

void jt_run_row_make(struct jt_run_row *row, const struct jt_run *run);
/* For a row that was read with its nodes: adds to its run what the JSON holds. */
int jt_run_row_unfold(struct jt_run_row *row, struct jt_error *err);
/* Leaves the run alone. */
void jt_run_row_free(struct jt_run_row *row);
