#include "record/rounding.h"

#include "lib/base/units.h"
#include "record/metrics.h"

/* The last sample may follow the one before it by a millisecond, over which what was rounded off would be a spike.
 */
enum { KEPT = 2 };

/* A counter's last digits are noise, and would be a quarter of all that is stored. What efficiencies and peaks are
 * worked out from, sample by sample, is never rounded. */
static int64_t unit_of(unsigned metric)
{
    switch (metric) {
    case JT_CPU_SYSTEM:
    case JT_CPU_THROTTLED:
    case JT_CPU_PRESSURE:
    case JT_MEMORY_PRESSURE:
    case JT_IO_PRESSURE:
    case JT_STEP_CPU:
    case JT_GPU_MEMORY_BUSY:
    case JT_GPU_SM_ACTIVE:
    case JT_GPU_OCCUPANCY:
    case JT_GPU_THROTTLED:
        return 10000; /* µs */
    case JT_IO_SYSCALL_READ:
    case JT_IO_SYSCALL_WRITE:
    case JT_NODE_FS_READ:
    case JT_NODE_FS_WRITE:
    case JT_NODE_RECEIVED:
    case JT_NODE_SENT:
        return JT_KIB;
    case JT_GPU_ENERGY:
    case JT_NODE_ENERGY:
        return 1000; /* mJ */
    default:
        return 1;
    }
}

static void keep_last(struct jt_column *kept, const struct jt_column *column)
{
    for (size_t i = column->count > KEPT ? column->count - KEPT : 0; i < column->count; i++) {
        if (kept->count < KEPT)
            jt_column_extend(kept, 1);
        else
            kept->points[0] = kept->points[1];
        kept->points[kept->count - 1] = column->points[i];
    }
}

void jt_rounding_keep(struct jt_series *exact, const struct jt_series *samples)
{
    for (size_t c = 0; c < samples->count; c++) {
        const struct jt_column *column = &samples->columns[c];
        if (unit_of(column->metric) > 1)
            keep_last(jt_series_column(exact, column->metric, column->device), column);
    }
}

/* The counter itself is rounded, not its rise, so errors do not add up. */
void jt_rounding_apply(struct jt_series *exact, struct jt_series *samples)
{
    jt_rounding_keep(exact, samples);
    for (size_t c = 0; c < samples->count; c++) {
        const struct jt_column *column = &samples->columns[c];
        int64_t unit = unit_of(column->metric);
        for (size_t i = 0; unit > 1 && i < column->count; i++)
            column->points[i].value -= column->points[i].value % unit;
    }
}

void jt_rounding_undo(const struct jt_series *exact, struct jt_series *samples)
{
    for (size_t c = 0; c < exact->count; c++) {
        const struct jt_column *column = &exact->columns[c];
        for (const struct jt_point *point = column->points; point < column->points + column->count; point++)
            if (point->value % unit_of(column->metric))
                jt_series_add(samples, column->metric, column->device, point->at, point->value);
    }
    jt_series_sort(samples);
}
