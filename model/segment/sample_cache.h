/* sample_cache.h: one job's observations, whose samples stay packed until a column is asked for. A column that
 * nobody wants costs nothing, and a job that is past its limits is refused before it has cost more than those.
 *
 * Add the records, call jt_observations_finish, use the observations, and then call jt_sample_cache_check. The
 * cache must outlive the observations' series.
 *
 * A column's points hold until the same thread looks up a column of another observation, or three other columns.
 * Threads may use different observations at the same time. Where a downsampled segment and something else have a
 * value for the same instant, the segment's counts, so that repeats change nothing. */
#pragma once

#include "model/segment/limits.h"
#include "record/observation.h"

#include <glib.h>

struct jt_sample_cache;

struct jt_sample_cache *jt_sample_cache_new(void);
void jt_sample_cache_free(struct jt_sample_cache *cache); /* accepts NULL */
typedef struct jt_sample_cache jt_sample_cache;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_sample_cache, jt_sample_cache_free)
/* For drawing a job quickly; call it first. Up to 64 MB of chunks stay unpacked. */
void jt_sample_cache_share(struct jt_sample_cache *cache);

/* As jt_observations_add_all, but takes segments too, and copies what it keeps. The list must get all of its
 * records this way, before any column is looked up. Once the job is past its limits, this fails with E2BIG and
 * takes nothing more. */
int jt_sample_cache_add(struct jt_sample_cache *cache, struct jt_observations *list, const void *bytes, size_t size,
                        struct jt_error *err);
const struct jt_job_size *jt_sample_cache_size(const struct jt_sample_cache *cache);

/* The records that the cache takes; it ignores others. */
enum jt_wanted { JT_WANTS_ALL, JT_WANTS_EVENTS, JT_WANTS_ONE };
enum jt_wanted jt_sample_cache_wants(const struct jt_sample_cache *cache);
/* Empties the cache and the list, and makes it want less: at first only events, and then one record, from which it
 * takes no more than the job's name and time. The list keeps the first reason. */
void jt_sample_cache_set_aside(struct jt_sample_cache *cache, struct jt_observations *list, const char *reason);

/* Gives a job's records to jt_sample_cache_add. It passes on E2BIG, and decides itself about damage. */
typedef int jt_record_feed(void *context, struct jt_sample_cache *cache, struct jt_observations *list,
                           struct jt_error *err);
/* Feeds the cache. While the job is past its limits, it is set aside and fed again. */
int jt_sample_cache_fill(struct jt_sample_cache *cache, struct jt_observations *list, jt_record_feed *feed,
                         void *context, struct jt_error *err);

/* Fails if a column that was looked up could not be decoded. What was worked out from it is then wrong. */
int jt_sample_cache_check(const struct jt_sample_cache *cache, struct jt_error *err);
