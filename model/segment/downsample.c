#include "model/segment/downsample.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/measure/walk.h"
#include "model/segment/segment.h"

static bool is_of_node(unsigned metric)
{
    return metric >= JT_NODE_FS_READ && metric <= JT_NODE_ENERGY;
}

/* Counters of which figures take only the rise. CPU time is capped interval by interval, against cores that a
 * change of rates can alter; gauges are added over hosts instant by instant; and of a later release's metric
 * nothing is known. */
static bool can_be_downsampled(unsigned metric)
{
    switch (metric) {
    case JT_IO_READ ... JT_GPU_WATCHED:
    case JT_GPU_ENERGY ... JT_IO_PRESSURE:
    case JT_OOM_KILLS:
    case JT_IO_READ_CALLS ... JT_STEP_CPU:
    case JT_STEP_OOM_KILLS ... JT_GPU_THROTTLED:
        return true;
    default:
        return is_of_node(metric);
    }
}

/* How many of the rates that findings ask about the counter exceeded between two points. */
static int activity(unsigned metric, struct jt_point from, struct jt_point to)
{
    int64_t rise = to.value - from.value, length = to.at - from.at;
    if (metric >= JT_IO_READ && metric <= JT_IO_SYSCALL_WRITE)
        return jt_is_active(rise, length, JT_ACTIVE_BYTES_PER_SECOND);
    if (metric == JT_GPU_BUSY)
        return jt_is_active(rise, length, JT_GPU_BUSY_US_PER_SECOND) +
               jt_is_active(rise, length, JT_ACTIVE_US_PER_SECOND);
    if (metric == JT_NODE_SHARED)
        return rise > 0;
    return metric == JT_GPU_WATCHED && jt_is_active(rise, length, 0);
}

static void add_moment(struct jt_column *moments, int64_t at)
{
    *jt_column_extend(moments, 1) = (struct jt_point){ at };
}

void jt_moments_add_start(struct jt_moments *moments, int64_t run_started_at)
{
    add_moment(&moments->edges, run_started_at);
}

static void add_changes(struct jt_column *moments, const struct jt_column *counter)
{
    struct jt_point before = counter->points[0];
    int level = -1;
    for (size_t i = 1; i < counter->count; i++) {
        struct jt_point point = { counter->points[i].at, jt_max(before.value, counter->points[i].value) };
        if (activity(counter->metric, before, point) != level)
            add_moment(moments, before.at);
        level = activity(counter->metric, before, point);
        before = point;
    }
}

void jt_moments_add_series(struct jt_moments *moments, const struct jt_series *series)
{
    for (size_t c = 0; c < series->count; c++) {
        const struct jt_column *column =
            jt_series_find(series, series->columns[c].metric, series->columns[c].device);
        int64_t last_at = column->points[column->count - 1].at;
        if (!moments->edges.count || moments->edges.points[moments->edges.count - 1].at != last_at)
            add_moment(&moments->edges, last_at);
        if (column->metric == JT_GPU_BUSY)
            add_changes(&moments->rests, column);
        if (column->metric == JT_NODE_SHARED)
            add_changes(&moments->sharing, column);
    }
}

void jt_moments_free(struct jt_moments *moments)
{
    free(moments->edges.points);
    free(moments->rests.points);
    free(moments->sharing.points);
    *moments = (struct jt_moments){ 0 };
}

/* So that the counter's value at each moment stays. */
static void keep_around(bool *keep, const struct jt_column *column, const struct jt_column *moments)
{
    for (size_t m = 0; m < moments->count; m++) {
        size_t place = jt_column_place(column, moments->points[m].at);
        if (place == column->count)
            continue;
        keep[place] = true;
        if (place && column->points[place].at != moments->points[m].at)
            keep[place - 1] = true;
    }
}

static void keep_shape(bool *keep, const struct jt_column *column)
{
    const struct jt_point *p = column->points;
    int64_t highest = p[0].value;
    keep[0] = keep[column->count - 1] = true;
    for (size_t i = 1; i < column->count; i++) {
        bool more = i + 1 < column->count;
        int64_t length = p[i].at - p[i - 1].at;
        int64_t usual = jt_min(i > 1 ? p[i - 1].at - p[i - 2].at : length, more ? p[i + 1].at - p[i].at : length);
        /* A late chunk may yet fill a gap, and must find true values on both sides. */
        bool gap = 2 * length > 3 * usual, fallen = p[i].value < highest || p[i - 1].value < highest;
        if (gap || fallen || p[i].at / JT_SEGMENT_STRETCH != p[i - 1].at / JT_SEGMENT_STRETCH)
            keep[i - 1] = keep[i] = true;
        keep[i - 1] |= p[i].at / JT_DOWNSAMPLED_STEP != p[i - 1].at / JT_DOWNSAMPLED_STEP;
        keep[i] |= more && activity(column->metric, p[i - 1], p[i]) != activity(column->metric, p[i], p[i + 1]);
        highest = jt_max(highest, p[i].value);
    }
}

/* Rounding on the straight line could tip an interval that was just at a threshold. */
static bool line_will_do(const struct jt_column *column, size_t first, size_t last)
{
    const struct jt_point *p = column->points;
    struct jt_point before = p[first];
    for (size_t i = first + 1; i <= last; i++) {
        struct jt_point point = { p[i].at, jt_between_knots(&p[first], &p[last], p[i].at) };
        if (activity(column->metric, before, point) != activity(column->metric, p[i - 1], p[i]))
            return false;
        before = point;
    }
    return true;
}

static void add_knots(struct jt_column *knots, const struct jt_column *column, const struct jt_moments *moments)
{
    bool *keep = jt_alloc(column->count, sizeof *keep);
    keep_shape(keep, column);
    keep_around(keep, column, &moments->edges);
    if (column->metric == JT_GPU_WATCHED)
        keep_around(keep, column, &moments->rests);
    if (is_of_node(column->metric))
        keep_around(keep, column, &moments->sharing);
    *jt_column_extend(knots, 1) = column->points[0];
    for (size_t first = 0, last = 1; last < column->count; last++) {
        if (!keep[last])
            continue;
        for (size_t i = line_will_do(column, first, last) ? last : first + 1; i <= last; i++)
            *jt_column_extend(knots, 1) = column->points[i];
        first = last;
    }
    free(keep);
}

void jt_downsample(struct jt_series *knots, const struct jt_series *series, const struct jt_moments *moments)
{
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++)
        if (can_be_downsampled(column->metric))
            add_knots(jt_series_column(knots, column->metric, column->device),
                      jt_series_find(series, column->metric, column->device), moments);
}
