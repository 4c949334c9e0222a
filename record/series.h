/* series.h: samples in memory, one column per metric and device. A missing sample is simply absent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JT_VALUE_MAX (INT64_C(1) << 60)

struct jt_point {
    int64_t at, value;
};

struct jt_column {
    unsigned metric, device; /* metric may be one that a later release defined */
    struct jt_point *points; /* in a series with a source, NULL until jt_series_find gives the column */
    size_t count;
    int64_t last_at, highest; /* only in such a series, so that it need not be decoded. May be unknown. */
};

struct jt_series;

/* Owns the columns of a series, and decodes them when they are asked for. See sample_cache.h. */
struct jt_series_source {
    void (*sort)(struct jt_series_source *source, struct jt_series *series); /* also lends it the last columns */
    void (*load)(struct jt_series_source *source, struct jt_column *column); /* at every look-up */
    void (*unload)(struct jt_series_source *source);
    int64_t first_at, last_at;
};

/* Starts as { 0 }. Columns are kept ordered by metric, then device. */
struct jt_series {
    struct jt_column *columns;
    size_t count;
    size_t next; /* after the column last asked for by jt_series_column, since they mostly come in order */
    struct jt_series_source *source; /* or NULL. With one, the series is sorted and takes no points. */
};

/* Ignores a value that is unknown or outside 0 to JT_VALUE_MAX. */
void jt_series_add(struct jt_series *series, unsigned metric, unsigned device, int64_t at, int64_t value);
/* Adds the column if it is not there; the caller must then give it a point. Holds until another is added. */
struct jt_column *jt_series_column(struct jt_series *series, unsigned metric, unsigned device);
/* Adds that many points, for the caller to fill in, and returns the first. */
struct jt_point *jt_column_extend(struct jt_column *column, size_t count);
/* The points before `split` are in order, and so are the rest. Puts all in order. Of two at one instant the
 * higher stays, or with first_wins the one before the split. */
void jt_column_merge(struct jt_column *column, size_t split, bool first_wins);
/* Adds the points of another sorted column, as jt_column_merge would. Accepts NULL for it. */
void jt_column_add(struct jt_column *column, const struct jt_column *more, bool first_wins);
/* For a sorted column: the place of the first point at or after that moment, and whether one is exactly there. */
size_t jt_column_place(const struct jt_column *column, int64_t at);
bool jt_column_has(const struct jt_column *column, int64_t at);

/* Orders each column by time and keeps one point per instant, whatever order they were added in. */
void jt_series_sort(struct jt_series *series);
const struct jt_column *jt_series_find(const struct jt_series *series, unsigned metric, unsigned device);
/* The same, but leaves the points undecoded if they are. */
const struct jt_column *jt_series_peek(const struct jt_series *series, unsigned metric, unsigned device);
/* Frees what was decoded, if the series has a source. It is decoded again when it is asked for. */
void jt_series_unload(const struct jt_series *series);
int64_t jt_series_last(const struct jt_series *series, unsigned metric, unsigned device); /* or JT_UNKNOWN */
/* The times of the first and last points of a sorted series; JT_UNKNOWN if it is empty. */
void jt_series_span(const struct jt_series *series, int64_t *first, int64_t *last);
/* A column with a point at each time that a sorted series has. The caller frees its points. */
struct jt_column jt_series_times(const struct jt_series *series);
void jt_series_free(struct jt_series *series);
