/* series.h: samples in memory, one column per metric and device. A missing sample is simply absent. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define JT_VALUE_MAX (INT64_C(1) << 60)

struct jt_point {
    int64_t at, value;
};

struct jt_column {
    unsigned metric, device; /* metric may be one that a later release defined */
    struct jt_point *points;
    size_t count;
};

/* Starts as { 0 }. Columns are kept ordered by metric, then device. */
struct jt_series {
    struct jt_column *columns;
    size_t count;
};

/* Ignores a value that is unknown or outside 0 to JT_VALUE_MAX. */
void jt_series_add(struct jt_series *series, unsigned metric, unsigned device, int64_t at, int64_t value);
/* Orders each column by time and keeps one point per instant, whatever order they were added in. */
void jt_series_settle(struct jt_series *series);
const struct jt_column *jt_series_find(const struct jt_series *series, unsigned metric, unsigned device);
int64_t jt_series_last(const struct jt_series *series, unsigned metric, unsigned device); /* or JT_UNKNOWN */
/* The times of the first and last points of a settled series; JT_UNKNOWN if it is empty. */
void jt_series_span(const struct jt_series *series, int64_t *first, int64_t *last);
void jt_series_free(struct jt_series *series);
