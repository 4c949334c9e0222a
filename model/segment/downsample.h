/* downsample.h: which samples of old series are kept. They are chosen so that no figure or finding changes.
 * docs/internals/storage.md says which, and what that cannot cover. */
#pragma once

#include "lib/base/times.h"
#include "record/observation.h"

#define JT_DOWNSAMPLED_STEP (5 * JT_MINUTE)

/* The times at which something happened that a figure depends on, for jt_downsample. `host` has a job's
 * observations on one host, and run_starts is an array of times. The caller frees the result. */
struct jt_series jt_downsampling_times(const struct jt_observations *host, const json_t *run_starts);
/* Adds to `kept`, which starts as { 0 }, the points to keep of each column that can be downsampled. */
void jt_downsample(struct jt_series *kept, const struct jt_series *series, const struct jt_series *times);
