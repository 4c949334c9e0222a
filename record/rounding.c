#include "record/rounding.h"

#include "record/metrics.h"

/* The last sample may follow the one before it by a millisecond, over which what was rounded off would be a spike.
 */
enum { KEPT = 2 };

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
        if (jt_metric_row(column->metric)->round_to > 1)
            keep_last(jt_series_column(exact, column->metric, column->device), column);
    }
}

/* The counter itself is rounded, not its rise, so errors do not add up. */
void jt_rounding_apply(struct jt_series *exact, struct jt_series *samples)
{
    jt_rounding_keep(exact, samples);
    for (size_t c = 0; c < samples->count; c++) {
        const struct jt_column *column = &samples->columns[c];
        int64_t unit = jt_metric_row(column->metric)->round_to;
        for (size_t i = 0; unit > 1 && i < column->count; i++)
            column->points[i].value -= column->points[i].value % unit;
    }
}

void jt_rounding_undo(const struct jt_series *exact, struct jt_series *samples)
{
    for (size_t c = 0; c < exact->count; c++) {
        const struct jt_column *column = &exact->columns[c];
        int64_t unit = jt_metric_row(column->metric)->round_to;
        for (const struct jt_point *point = column->points; point < column->points + column->count; point++)
            if (unit > 1 && point->value % unit)
                jt_series_add(samples, column->metric, column->device, point->at, point->value);
    }
    jt_series_sort(samples);
}
