/* document.h: a job over time, as the series document of docs/users/api.md. */
#pragma once

#include <jansson.h>

#include "lib/base/buffer.h"
#include "model/segment/sample_cache.h"

enum { JT_SERIES_POINTS = 180, JT_SERIES_POINTS_MAX = 2000, JT_SERIES_RUNS_MAX = 8 };

/* Where a job's records are to be had. */
struct jt_samples {
    /* Adds those of one raw id, as jt_sample_cache_add does. owner is "" for a scheduler's job. */
    int (*read)(void *context, const char *cluster, const char *raw_id, const char *owner,
                struct jt_sample_cache *cache, struct jt_observations *list, struct jt_error *err);
    void *context;
    /* In place of read, where the records are another program's: gives the finished document, or NULL. */
    json_t *(*fetch)(void *context, size_t points, struct jt_error *err);
    /* When the id's first run after `after` started, whoever's it is; or JT_UNKNOWN. May be NULL. */
    int (*next_start)(void *context, const char *cluster, const char *raw_id, int64_t after, int64_t *start,
                      struct jt_error *err);
    /* Lowers the number of steps to what there is memory for, given the number of nodes. May be NULL. */
    int (*fit_points)(void *context, size_t nodes, size_t *points, struct jt_error *err);
};
/* The records of one raw id, end to end, which are borrowed. Bad ones are skipped, as for the job's figures. */
struct jt_samples jt_samples_in(const struct jt_buffer *records);

/* job is a job's document with its runs. Only their samples are read, so whoever may see it may see this. Each of
 * the last JT_SERIES_RUNS_MAX runs gets at most `points` steps. NULL if reading fails. */
json_t *jt_series_document(const json_t *job, struct jt_samples samples, size_t points, struct jt_error *err);
