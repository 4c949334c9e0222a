/* spread.h: what many lines have in common, and which stand out. */
#pragma once

#include <jansson.h>

#include "reports/documents/series/grid.h"

struct jt_series_line {
    const char *host; /* borrowed */
    char *address;    /* of a GPU, if it is known */
    int64_t device;   /* unknown for a node's line */
    struct jt_grid_cell *cells;
};

/* At least one line, ordered by host, as { "lines", "spread", "outliers" }, with every level multiplied by scale.
 */
json_t *jt_lines_document(const struct jt_grid *grid, const struct jt_series_line *lines, size_t count,
                          double scale);
