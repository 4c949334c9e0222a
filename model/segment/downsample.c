#include "model/segment/downsample.h"

#include <glib.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "record/metrics.h"

static const int64_t steps[] = { [JT_KEEP_TOTAL] = 5 * JT_MINUTE, [JT_KEEP_HOURLY] = JT_HOUR };

/* The moments at which another job came to the node or left it. The caller frees the points. */
static struct jt_column find_sharing_changes(const struct jt_series *series)
{
    const struct jt_column *shared = jt_series_find(series, JT_NODE_SHARED, 0);
    struct jt_column changes = { 0 };
    if (!shared)
        return changes;
    int64_t highest = shared->points[0].value;
    bool was_shared = false;
    for (size_t i = 1; i < shared->count; i++) {
        bool is_shared = shared->points[i].value > highest;
        if (is_shared != was_shared)
            *jt_column_extend(&changes, 1) = shared->points[i - 1];
        was_shared = is_shared;
        highest = jt_max(highest, shared->points[i].value);
    }
    return changes;
}

/* Keeps the points on both sides of each moment, so that the counter's value there does not change. */
static void keep_around(bool *keep, const struct jt_column *column, const struct jt_column *moments)
{
    for (size_t i = 1; i < column->count; i++) {
        size_t next = jt_column_place(moments, column->points[i - 1].at + 1);
        if (next >= moments->count)
            return;
        if (moments->points[next].at < column->points[i].at)
            keep[i - 1] = true;
        if (moments->points[next].at <= column->points[i].at)
            keep[i] = true;
    }
}

/* Whether the interval that ends at a point is half as long again as one beside it. */
static bool ends_a_gap(const struct jt_column *column, size_t place)
{
    const struct jt_point *point = &column->points[place];
    int64_t length = point->at - point[-1].at;
    int64_t usual = length;
    if (place > 1)
        usual = jt_min(usual, point[-1].at - point[-2].at);
    if (place + 1 < column->count)
        usual = jt_min(usual, point[1].at - point->at);
    return 2 * length > 3 * usual;
}

/* Keeps the last point of each step. A late chunk may yet fill a gap, and must find true values on both sides. */
static void keep_steps(bool *keep, const struct jt_column *column)
{
    const struct jt_point *p = column->points;
    int64_t step = steps[jt_metrics[column->metric].downsample];
    int64_t highest = p[0].value;
    keep[0] = true;
    keep[column->count - 1] = true;
    for (size_t i = 1; i < column->count; i++) {
        bool fallen = p[i].value < highest || p[i - 1].value < highest;
        if (fallen || ends_a_gap(column, i)) {
            keep[i - 1] = true;
            keep[i] = true;
        }
        if (p[i].at / step != p[i - 1].at / step)
            keep[i - 1] = true;
        highest = jt_max(highest, p[i].value);
    }
}

void jt_downsample(struct jt_series *kept, const struct jt_series *series, const struct jt_column *cuts)
{
    struct jt_column sharing = find_sharing_changes(series);
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        if (jt_metric_row(column->metric)->downsample == JT_KEEP_ALL)
            continue;
        g_autofree bool *keep = jt_alloc(column->count, sizeof *keep);
        keep_steps(keep, column);
        keep_around(keep, column, cuts);
        if (jt_is_of_node(column->metric))
            keep_around(keep, column, &sharing);
        struct jt_column *fewer = jt_series_column(kept, column->metric, column->device);
        for (size_t i = 0; i < column->count; i++)
            if (keep[i])
                *jt_column_extend(fewer, 1) = column->points[i];
    }
    free(sharing.points);
}
