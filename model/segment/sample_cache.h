/* sample_cache.h: observations whose samples stay packed until a column is asked for, so that a job of any size is
 * worked out or drawn in little memory, and a column that nobody wants costs nothing.
 *
 * Add the records, call jt_observations_finish, use the observations, and then call jt_sample_cache_check. The
 * cache must outlive the observations' series.
 *
 * A column's points hold until a column of another observation is looked up. Where a downsampled segment and
 * something else have a value for the same instant, the segment's counts, so that repeats change nothing. */
#pragma once

#include "record/observation.h"

#include <glib.h>

struct jt_sample_cache;

struct jt_sample_cache *jt_sample_cache_new(void);
void jt_sample_cache_free(struct jt_sample_cache *cache); /* accepts NULL */
typedef struct jt_sample_cache jt_sample_cache;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_sample_cache, jt_sample_cache_free)
/* For drawing a job quickly; call it first. Up to 64 MB of chunks stay unpacked, points hold until
 * jt_series_unload, and threads may use different observations at the same time. */
void jt_sample_cache_share(struct jt_sample_cache *cache);

/* As jt_observations_add_all, but takes segments too, and copies what it keeps. The list must get all of its
 * samples this way, before any is looked up. */
int jt_sample_cache_add(struct jt_sample_cache *cache, struct jt_observations *list, const void *bytes, size_t size,
                        struct jt_error *err);
/* Fails if a column that was looked up could not be decoded. What was worked out from it is then wrong. */
int jt_sample_cache_check(const struct jt_sample_cache *cache, struct jt_error *err);
