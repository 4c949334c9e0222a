#include "model/segment/downsample.h"

#include <glib.h>

#include "lib/base/memory.h"
#include "model/measure/walk.h"
#include "model/segment/segment.h"

/* How many of the rates that findings ask about the counter exceeded between two points. */
static int activity(enum jt_downsampling rule, struct jt_point from, struct jt_point to)
{
    int64_t rise = to.value - from.value, length = to.at - from.at;
    switch (rule) {
    case JT_KEEP_IO_ACTIVITY:
        return jt_is_active(rise, length, JT_ACTIVE_BYTES_PER_SECOND);
    case JT_KEEP_GPU_ACTIVITY:
        return jt_is_active(rise, length, JT_GPU_BUSY_US_PER_SECOND) +
               jt_is_active(rise, length, JT_ACTIVE_US_PER_SECOND);
    case JT_KEEP_PAUSES:
        return jt_is_active(rise, length, 0);
    case JT_KEEP_ALL:
        return rise > 0;
    default:
        return 0;
    }
}

/* The columns of the series that jt_downsampling_times gives. Only their times count. */
enum {
    EDGES,        /* a run began, or a column ended */
    GPU_ACTIVITY, /* a GPU began or ceased to work */
    SHARING,      /* another job came or left */
};

static void add_changes(struct jt_series *times, unsigned kind, const struct jt_column *counter)
{
    enum jt_downsampling rule = jt_metrics[counter->metric].downsample;
    struct jt_point before = counter->points[0];
    int level = -1;
    for (size_t i = 1; i < counter->count; i++) {
        struct jt_point point = { counter->points[i].at, jt_max(before.value, counter->points[i].value) };
        if (activity(rule, before, point) != level)
            jt_series_add(times, kind, 0, before.at, 0);
        level = activity(rule, before, point);
        before = point;
    }
}

struct jt_series jt_downsampling_times(const struct jt_observations *host, const json_t *run_starts)
{
    struct jt_series times = { 0 };
    for (size_t i = 0; i < json_array_size(run_starts); i++)
        jt_series_add(&times, EDGES, 0, jt_value_time(json_array_get(run_starts, i)), 0);
    for (const struct jt_observation *o = host->items; o < host->items + host->count; o++)
        for (const struct jt_column *c = o->series.columns; c < o->series.columns + o->series.count; c++) {
            jt_series_find(&o->series, c->metric, c->device); /* decodes it */
            jt_series_add(&times, EDGES, 0, c->points[c->count - 1].at, 0);
            if (c->metric == JT_GPU_BUSY)
                add_changes(&times, GPU_ACTIVITY, c);
            if (c->metric == JT_NODE_SHARED)
                add_changes(&times, SHARING, c);
        }
    jt_series_sort(&times);
    return times;
}

/* Keeps the points on both sides of each moment, so that the counter's value there does not change. */
static void keep_around(bool *keep, const struct jt_column *column, const struct jt_column *moments)
{
    for (size_t m = 0; moments && m < moments->count; m++) {
        size_t place = jt_column_place(column, moments->points[m].at);
        if (place == column->count)
            continue;
        keep[place] = true;
        if (place && column->points[place].at != moments->points[m].at)
            keep[place - 1] = true;
    }
}

static void keep_shape(bool *keep, const struct jt_column *column, enum jt_downsampling rule)
{
    const struct jt_point *p = column->points;
    int64_t highest = p[0].value;
    keep[0] = keep[column->count - 1] = true;
    for (size_t i = 1; i < column->count; i++) {
        bool more = i + 1 < column->count;
        int64_t length = p[i].at - p[i - 1].at;
        int64_t usual = jt_min(i > 1 ? p[i - 1].at - p[i - 2].at : length, more ? p[i + 1].at - p[i].at : length);
        /* A late chunk may yet fill a gap, and must find true values on both sides. */
        bool gap = 2 * length > 3 * usual;
        bool fallen = p[i].value < highest || p[i - 1].value < highest;
        if (gap || fallen || p[i].at / JT_SEGMENT_WINDOW != p[i - 1].at / JT_SEGMENT_WINDOW)
            keep[i - 1] = keep[i] = true;
        keep[i - 1] |= p[i].at / JT_DOWNSAMPLED_STEP != p[i - 1].at / JT_DOWNSAMPLED_STEP;
        keep[i] |= more && activity(rule, p[i - 1], p[i]) != activity(rule, p[i], p[i + 1]);
        highest = jt_max(highest, p[i].value);
    }
}

/* Rounding on the straight line could move an interval across a threshold. Its points must then be kept. */
static bool can_interpolate(const struct jt_column *column, size_t first, size_t last, enum jt_downsampling rule)
{
    const struct jt_point *p = column->points;
    struct jt_point before = p[first];
    for (size_t i = first + 1; i <= last; i++) {
        struct jt_point point = { p[i].at, jt_interpolate(&p[first], &p[last], p[i].at) };
        if (activity(rule, before, point) != activity(rule, p[i - 1], p[i]))
            return false;
        before = point;
    }
    return true;
}

static void add_kept_points(struct jt_column *kept, const struct jt_column *column, const struct jt_series *times)
{
    enum jt_downsampling rule = jt_metrics[column->metric].downsample;
    g_autofree bool *keep = jt_alloc(column->count, sizeof *keep);
    keep_shape(keep, column, rule);
    keep_around(keep, column, jt_series_find(times, EDGES, 0));
    if (column->metric == JT_GPU_WATCHED)
        keep_around(keep, column, jt_series_find(times, GPU_ACTIVITY, 0));
    if (jt_is_of_node(column->metric))
        keep_around(keep, column, jt_series_find(times, SHARING, 0));
    *jt_column_extend(kept, 1) = column->points[0];
    for (size_t first = 0, last = 1; last < column->count; last++) {
        if (!keep[last])
            continue;
        for (size_t i = can_interpolate(column, first, last, rule) ? last : first + 1; i <= last; i++)
            *jt_column_extend(kept, 1) = column->points[i];
        first = last;
    }
}

void jt_downsample(struct jt_series *kept, const struct jt_series *series, const struct jt_series *times)
{
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++)
        if (jt_metric_row(column->metric)->downsample != JT_KEEP_ALL)
            add_kept_points(jt_series_column(kept, column->metric, column->device),
                            jt_series_find(series, column->metric, column->device), times);
}
