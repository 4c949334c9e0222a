/* downsample.h: which samples of old counters are kept: one for each step of time, and those at which a total is
 * cut. The metric table says which counters, and docs/internals/storage.md describes it. */
#pragma once

#include "record/series.h"

/* Adds to `kept`, which starts as { 0 }, the points to keep of each column that can be downsampled. `series` is
 * sorted, and so is `cuts`, which has a point at each time at which the counters' values must not change. */
void jt_downsample(struct jt_series *kept, const struct jt_series *series, const struct jt_column *cuts);
