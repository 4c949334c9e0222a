/* downsample.h: which samples of old series are kept. They are chosen so that no figure or finding changes.
 * docs/storage.md says which, and what that cannot cover. */
#pragma once

#include "lib/base/times.h"
#include "record/observation.h"

#define JT_DOWNSAMPLED_STEP (5 * JT_MINUTE)

/* When something that a figure depends on happened on a host. Starts as { 0 }; only the points' times count. */
struct jt_moments {
    struct jt_column edges;        /* a run began, or a column ended */
    struct jt_column gpu_activity; /* a GPU began or ceased to work */
    struct jt_column sharing;      /* another job came or left */
};

void jt_moments_add_start(struct jt_moments *moments, int64_t run_started_at);
/* For each of a job key's sorted series on the host. */
void jt_moments_add_series(struct jt_moments *moments, const struct jt_series *series);
void jt_moments_free(struct jt_moments *moments);

/* Adds to `kept`, which starts as { 0 }, the points to keep of each column that can be downsampled. See segment.h.
 */
void jt_downsample(struct jt_series *kept, const struct jt_series *series, const struct jt_moments *moments);
