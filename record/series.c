#include "record/series.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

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

const struct jt_column *jt_series_peek(const struct jt_series *series, unsigned metric, unsigned device)
{
    size_t place = place_of(series, metric, device);
    return is_at(series, place, metric, device) ? &series->columns[place] : NULL;
}

const struct jt_column *jt_series_find(const struct jt_series *series, unsigned metric, unsigned device)
{
    const struct jt_column *column = jt_series_peek(series, metric, device);
    if (column && series->source)
        series->source->load(series->source, &series->columns[column - series->columns]);
    return column;
}

void jt_series_unload(const struct jt_series *series)
{
    if (series->source)
        series->source->unload(series->source);
}

int64_t jt_series_last(const struct jt_series *series, unsigned metric, unsigned device)
{
    const struct jt_column *column = jt_series_find(series, metric, device);
    return column ? column->points[column->count - 1].value : JT_UNKNOWN;
}

struct jt_column *jt_series_column(struct jt_series *series, unsigned metric, unsigned device)
{
    if (is_at(series, series->next, metric, device))
        return &series->columns[series->next++];
    size_t place = place_of(series, metric, device);
    series->next = place + 1;
    if (!is_at(series, place, metric, device)) {
        series->columns = jt_grow(series->columns, series->count, sizeof *series->columns);
        memmove(series->columns + place + 1, series->columns + place,
                (series->count++ - place) * sizeof *series->columns);
        series->columns[place] = (struct jt_column){ .metric = metric, .device = device };
    }
    return &series->columns[place];
}

/* The next power of two, which is the capacity that JT_PUSH assumes. */
static size_t room_for(size_t count)
{
    return count < 2 ? count : (size_t)2 << (63 - __builtin_clzll(count - 1));
}

struct jt_point *jt_column_extend(struct jt_column *column, size_t count)
{
    size_t before = column->count;
    column->count += count;
    if (!column->points || column->count > room_for(before))
        column->points = jt_resize(column->points, room_for(column->count) * sizeof *column->points);
    return column->points + before;
}

void jt_series_add(struct jt_series *series, unsigned metric, unsigned device, int64_t at, int64_t value)
{
    if (value >= 0 && value <= JT_VALUE_MAX)
        *jt_column_extend(jt_series_column(series, metric, device), 1) = (struct jt_point){ at, value };
}

size_t jt_column_place(const struct jt_column *column, int64_t at)
{
    size_t low = 0, high = column->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (column->points[middle].at < at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool jt_column_has(const struct jt_column *column, int64_t at)
{
    size_t place = jt_column_place(column, at);
    return place < column->count && column->points[place].at == at;
}

void jt_column_merge(struct jt_column *column, size_t split, bool first_wins)
{
    struct jt_point *points = column->points;
    if (!split || split == column->count || points[split - 1].at < points[split].at)
        return;
    size_t kept = jt_column_place(&(struct jt_column){ .points = points, .count = split }, points[split].at);
    size_t moved = split - kept, a = 0, b = split;
    jt_autofree struct jt_point *first =
        memcpy(jt_alloc(moved, sizeof *first), points + kept, moved * sizeof *first);
    while (a < moved || b < column->count) {
        int64_t first_at = a < moved ? first[a].at : INT64_MAX;
        int order = jt_compare(first_at, b < column->count ? points[b].at : INT64_MAX);
        bool second = order > 0 || (order == 0 && !first_wins && points[b].value > first[a].value);
        points[kept++] = second ? points[b] : first[a];
        a += order <= 0;
        b += order >= 0;
    }
    column->count = kept;
}

void jt_column_add(struct jt_column *column, const struct jt_column *more, bool first_wins)
{
    size_t before = column->count;
    if (more && more->count)
        memcpy(jt_column_extend(column, more->count), more->points, more->count * sizeof *more->points);
    jt_column_merge(column, before, first_wins);
}

static bool has_times_of(const struct jt_column *times, const struct jt_column *column)
{
    size_t t = 0;
    for (size_t i = 0; i < column->count; i++, t++) {
        if (t < times->count &&
            times->points[t].at != column->points[i].at) /* a column may have few of many times */
            t = jt_column_place(times, column->points[i].at);
        if (t == times->count || times->points[t].at != column->points[i].at)
            return false;
    }
    return true;
}

struct jt_column jt_series_times(const struct jt_series *series)
{
    struct jt_column times = { 0 };
    for (size_t c = 0; c < series->count; c++)
        if (!has_times_of(&times, &series->columns[c]))
            jt_column_add(&times, &series->columns[c], true);
    return times;
}

static bool is_in_order(const struct jt_column *column)
{
    for (size_t i = 1; i < column->count; i++)
        if (column->points[i].at <= column->points[i - 1].at)
            return false;
    return true;
}

static int by_time_then_value(const void *left, const void *right)
{
    const struct jt_point *a = left, *b = right;
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->value, b->value);
}

void jt_series_sort(struct jt_series *series)
{
    if (series->source) {
        series->source->sort(series->source, series);
        return;
    }
    for (size_t c = 0; c < series->count; c++) {
        struct jt_column *column = &series->columns[c];
        if (is_in_order(column))
            continue;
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
    if (series->source) {
        *first = series->source->first_at;
        *last = series->source->last_at;
        return;
    }
    *first = *last = JT_UNKNOWN;
    for (size_t c = 0; c < series->count; c++) {
        const struct jt_column *column = &series->columns[c];
        *first = jt_min(*first, column->points[0].at);
        *last = jt_max(*last, column->points[column->count - 1].at);
    }
}

void jt_series_free(struct jt_series *series)
{
    if (!series->source) {
        for (size_t c = 0; c < series->count; c++)
            free(series->columns[c].points);
        free(series->columns);
    }
    *series = (struct jt_series){ 0 };
}
