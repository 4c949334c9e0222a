/* grid.h: samples, whenever they were taken, gathered into steps of equal length. */
#pragma once

#include "record/observation.h"

struct jt_grid {
    int64_t from, to, step;
    size_t count; /* of steps; the last may be short */
};
/* At most `most` steps of a round length. */
struct jt_grid jt_grid_over(int64_t from, int64_t to, size_t most);

/* One step. Starts as { 0 }, which is a gap. */
struct jt_grid_cell {
    double amount; /* level times milliseconds */
    double peak;   /* of the level */
    int64_t covered, first, last;
};

/* Each fills empty cells from one column of a slice. Samples more than `longest` apart leave a gap. */
void jt_grid_gauge(const struct jt_grid *grid, struct jt_grid_cell *cells, const struct jt_slice *slice,
                   const struct jt_column *gauge, int64_t longest);
/* The level is the counter's growth per millisecond; or per growth of `per`, if that is not NULL. */
void jt_grid_rate(const struct jt_grid *grid, struct jt_grid_cell *cells, const struct jt_slice *slice,
                  const struct jt_column *counter, const struct jt_column *per, int64_t longest);

/* For separate parts of one amount. Their peaks add up where they overlap in time, which errs on the high side. */
void jt_grid_add(const struct jt_grid *grid, struct jt_grid_cell *total, const struct jt_grid_cell *part);
