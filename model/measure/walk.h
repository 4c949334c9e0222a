/* walk.h: reads one metric out of a run's slices, which are ordered by host and then by time. */
#pragma once

#include "lib/base/times.h"
#include "model/measure/timeline.h"
#include "record/metrics.h"
#include "record/observation.h"

/* Schedulers give whole seconds, so a sample this near to a run's start or end reaches it. */
#define JT_RUN_EDGE (2 * JT_SECOND)
#define JT_DEFAULT_INTERVAL (10 * JT_SECOND)
static inline int64_t jt_sample_interval(const struct jt_observation *observation)
{
    return jt_or(observation->facts.interval_ms, JT_DEFAULT_INTERVAL);
}

/* A GPU of one host. Ranks may list it in different places, so its address names it where there is one. */
struct jt_gpu_name {
    const char *address; /* borrowed, and not NUL-terminated; NULL if unknown */
    size_t length;
    unsigned number; /* with an address, which of the partitions that share it; otherwise the device number */
};
/* The distinct GPUs of one host's slices. The caller frees the result. */
struct jt_gpu_name *jt_gpu_names(const struct jt_slices *host_slices, size_t *count);

/* Fill in the first group; jt_walk_next sets the second for each slice that has the column. If all ranks on a host
 * see the same values of the metric, the time that they share is walked once. */
struct jt_walk {
    const struct jt_slices *slices;
    enum jt_metric metric;
    unsigned device;
    const struct jt_gpu_name *gpu; /* instead of device */

    const struct jt_observation *observation;
    const struct jt_column *column;
    int64_t from, to;
    size_t next;
};
#define JT_WALK(of, which, ...) ((struct jt_walk){ .slices = (of), .metric = (which), __VA_ARGS__ })
bool jt_walk_next(struct jt_walk *walk);
bool jt_walk_peek(struct jt_walk *walk); /* the same, but does not decode the column's points */
/* How much a counter of the walk's current observation rose between walk->from and walk->to. */
int64_t jt_walk_rise(const struct jt_walk *walk, const struct jt_column *counter);

/* A counter's value at a moment, in a straight line between samples. */
int64_t jt_counter_at(const struct jt_column *column, int64_t at);
/* The same for many moments, in one pass. Fill in the column. No moment may be earlier than the one before. */
struct jt_counter_reader {
    const struct jt_column *column;
    size_t place;
    int64_t value;
};
int64_t jt_counter_read(struct jt_counter_reader *reader, int64_t at);

/* These are unknown if no slice has the column. */
int64_t jt_walk_count(struct jt_walk walk);  /* how much a counter rose */
int64_t jt_walk_length(struct jt_walk walk); /* of the time in which it did */
int64_t jt_walk_peak(struct jt_walk walk);   /* of a gauge's sum over the slices */
/* Adds a gauge's levels, each for the time since the sample before. */
void jt_walk_levels(struct jt_walk walk, struct jt_timeline *timeline);

/* Adds a counter's rise per second. If `above` is known, adds 1 where the rise is more than that, and otherwise 0.
 */
void jt_walk_rates(struct jt_walk walk, int64_t above, struct jt_timeline *timeline);
/* Over time, of a gauge's sum over the slices. NaN if its samples are few, or span under half the time. */
double jt_walk_mean(struct jt_walk walk);
/* Whether the run is known to have had the host to itself. */
bool jt_had_node_alone(const struct jt_slices *host_slices);
