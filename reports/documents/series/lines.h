/* lines.h: a run's metrics over time: a line for each node or GPU, their spread, and the outliers. */
#pragma once

#include <jansson.h>

#include "reports/documents/series/grid.h"

/* The "metrics" object of docs/reports.md, from slices that are ordered by host. It has only what was measured.
 * It may use several threads, so jt_sample_cache_share must have been called. */
json_t *jt_series_metrics(const struct jt_grid *grid, const struct jt_slices *slices);
