/* lines.h: one quantity of a run over time, for each of its nodes or GPUs. */
#pragma once

#include <jansson.h>

#include "reports/documents/series/grid.h"

/* The "metrics" object of docs/reports.md, from slices that are ordered by host. It has only what was measured.
 * Their shelves must be shared, as it may use several threads. */
json_t *jt_series_metrics(const struct jt_grid *grid, const struct jt_slices *slices);
