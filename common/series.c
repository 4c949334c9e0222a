#include "common/series.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/number.h"

/* Where the column is, or belongs. */
static size_t place_of(const struct jt_series *series, unsigned metric, unsigned device)
{
    size_t low = 0, high = series->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct jt_column *column = &series->columns[middle];
        if (column->metric < metric || (column->metric == metric && column->device < device))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct jt_series *series, size_t place, unsigned metric, unsigned device)
{
    return place < series->count && series->columns[place].metric == metric &&
           series->columns[place].device == device;
}

const struct jt_column *jt_series_find(const struct jt_series *series, unsigned metric, unsigned device)
{
    size_t place = place_of(series, metric, device);
    return is_at(series, place, metric, device) ? &series->columns[place] : NULL;
}

int64_t jt_series_last(const struct jt_series *series, unsigned metric, unsigned device)
{
    const struct jt_column *column = jt_series_find(series, metric, device);
    return column ? column->points[column->count - 1].value : JT_UNKNOWN;
}

void jt_series_add(struct jt_series *series, unsigned metric, unsigned device, int64_t at, int64_t value)
{
    if (value < 0 || value > JT_VALUE_MAX)
        return;
    size_t place = place_of(series, metric, device);
    if (!is_at(series, place, metric, device)) {
        series->columns = jt_grow(series->columns, series->count, sizeof *series->columns);
        memmove(series->columns + place + 1, series->columns + place,
                (series->count++ - place) * sizeof *series->columns);
        series->columns[place] = (struct jt_column){ .metric = metric, .device = device };
    }
    struct jt_column *column = &series->columns[place];
    *JT_PUSH(column->points, column->count) = (struct jt_point){ at, value };
}

static int by_time_then_value(const void *left, const void *right)
{
    const struct jt_point *a = left, *b = right;
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->value, b->value);
}

void jt_series_settle(struct jt_series *series)
{
    for (size_t c = 0; c < series->count; c++) {
        struct jt_column *column = &series->columns[c];
        JT_SORT(column->points, column->count, by_time_then_value);
        size_t kept = 0;
        for (size_t i = 0; i < column->count; i++)
            if (i + 1 == column->count || column->points[i + 1].at != column->points[i].at)
                column->points[kept++] = column->points[i];
        column->count = kept;
    }
}

void jt_series_span(const struct jt_series *series, int64_t *first, int64_t *last)
{
    *first = *last = JT_UNKNOWN;
    for (size_t c = 0; c < series->count; c++) {
        const struct jt_column *column = &series->columns[c];
        *first = jt_min(*first, column->points[0].at);
        *last = jt_max(*last, column->points[column->count - 1].at);
    }
}

void jt_series_free(struct jt_series *series)
{
    for (size_t c = 0; c < series->count; c++)
        free(series->columns[c].points);
    free(series->columns);
    *series = (struct jt_series){ 0 };
}
