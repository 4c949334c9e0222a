/* limits.h: how large a job's records are, what deriving it will cost, and the limits on that. Pure functions;
 * sample_cache.h applies them to each record before it takes the next. docs/admins/limits.md states the numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

/* What has been read of one observation. It only grows. */
struct jt_observation_size {
    int64_t first_at, last_at; /* JT_UNKNOWN at first */
    int64_t samples, columns;
    int64_t named_columns; /* those of steps and programs */
    int64_t gpus;
    int64_t event_bytes, largest_event;
    int64_t segment_bytes, segment_columns; /* added up over its segments */
    bool first_of_host;
};

/* Starts as { 0 }. */
struct jt_job_size {
    int64_t records, bytes; /* as they were read, damaged ones too */
    int64_t values;         /* samples times columns, since a gap costs as much work as a value */
    int64_t columns, gpus;  /* the most of any one observation */
    int64_t held_bytes;     /* of memory, for all observations together */
    int64_t decoded_bytes;  /* and for the one that takes most while it is in use */
};

/* Counts an observation's growth. For a new one, before is NULL. */
void jt_job_size_grow(struct jt_job_size *job, const struct jt_observation_size *before,
                      const struct jt_observation_size *after);
/* An upper estimate of the bytes that deriving the job takes. */
int64_t jt_job_memory(const struct jt_job_size *job);

struct jt_limits {
    const char *whose; /* for messages */
    int64_t records, bytes, values, columns, gpus, memory;
};
/* Any user can write a self run, so it has lower limits than a scheduler's job. */
const struct jt_limits *jt_limits_of(bool self);
/* Fails with E2BIG, and names the limit. */
int jt_limits_check(const struct jt_limits *limits, const struct jt_job_size *job, struct jt_error *err);
