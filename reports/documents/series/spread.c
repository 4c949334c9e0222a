#include "reports/documents/series/spread.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "reports/render/values.h"

enum { OUTLIERS_MAX = 3, LEAST_FOR_OUTLIERS = 4 };

/* Sizes and rates are whole; what is small keeps four decimals. */
static json_t *level(double value)
{
    return jt_json_number(value >= 1000 ? round(value) : round(value * 1e4) / 1e4);
}

static double mean_of(const struct jt_grid_cell *cell)
{
    return cell->covered ? cell->amount / (double)cell->covered : NAN;
}

static double average_of(const struct jt_grid *grid, const struct jt_series_line *line)
{
    struct jt_grid_cell all = { 0 };
    for (size_t i = 0; i < grid->count; i++) {
        all.amount += line->cells[i].amount;
        all.covered += line->cells[i].covered;
    }
    return mean_of(&all);
}

static json_t *line_document(const struct jt_grid *grid, const struct jt_series_line *line, double scale)
{
    json_t *means = json_array(), *peaks = json_array();
    for (const struct jt_grid_cell *cell = line->cells; cell < line->cells + grid->count; cell++) {
        json_array_append_new(means, level(mean_of(cell) * scale));
        json_array_append_new(peaks, level(cell->covered ? cell->peak * scale : NAN));
    }
    return json_pack("{ss so ss? so so so}", "host", line->host, "device", jt_json_count(line->device), "address",
                     line->address, "average", level(average_of(grid, line) * scale), "mean", means, "max", peaks);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median_of(double *values, size_t count)
{
    JT_SORT(values, count, ascending);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

static json_t *spread_of(const struct jt_grid *grid, const struct jt_series_line *lines, size_t count, double scale)
{
    json_t *lows = json_array(), *medians = json_array(), *means = json_array(), *peaks = json_array();
    double *values = jt_alloc(count, sizeof *values);
    for (size_t i = 0; i < grid->count; i++) {
        size_t seen = 0;
        double sum = 0, peak = NAN;
        for (size_t l = 0; l < count; l++)
            if (lines[l].cells[i].covered) {
                sum += values[seen++] = mean_of(&lines[l].cells[i]);
                peak = fmax(peak, lines[l].cells[i].peak);
            }
        json_array_append_new(medians, level(median_of(values, seen) * scale));
        json_array_append_new(lows, level(seen ? values[0] * scale : NAN));
        json_array_append_new(means, level(seen ? sum / (double)seen * scale : NAN));
        json_array_append_new(peaks, level(peak * scale));
    }
    free(values);
    return json_pack("{so so so so}", "min", lows, "median", medians, "mean", means, "max", peaks);
}

/* A line stands out if its average is a fifth away from the median, and far more than the others' are. */
static json_t *outliers_of(const struct jt_grid *grid, const struct jt_series_line *lines, size_t count)
{
    json_t *places = json_array();
    double *away = jt_alloc(count, sizeof *away), *sorted = jt_alloc(count, sizeof *sorted);
    for (size_t l = 0; l < count; l++)
        sorted[l] = away[l] = average_of(grid, &lines[l]);
    double median = median_of(sorted, count);
    for (size_t l = 0; l < count; l++)
        sorted[l] = away[l] = fabs(away[l] - median);
    double usual = fmax(median / 5, 6 * median_of(sorted, count));
    bool several_hosts = strcmp(lines[0].host, lines[count - 1].host) != 0;
    while (count >= LEAST_FOR_OUTLIERS && json_array_size(places) < OUTLIERS_MAX) {
        size_t farthest = 0;
        for (size_t l = 1; l < count; l++)
            farthest = away[l] > away[farthest] ? l : farthest;
        if (away[farthest] <= usual)
            break;
        json_array_append_new(places, json_integer((json_int_t)farthest));
        for (size_t l = 0; l < count; l++) /* one GPU speaks for its node, unless there is no other node */
            if (l == farthest || (several_hosts && strcmp(lines[l].host, lines[farthest].host) == 0))
                away[l] = 0;
    }
    free(away);
    free(sorted);
    return places;
}

json_t *jt_lines_document(const struct jt_grid *grid, const struct jt_series_line *lines, size_t count,
                          double scale)
{
    json_t *each = json_array();
    for (size_t l = 0; l < count; l++)
        json_array_append_new(each, line_document(grid, &lines[l], scale));
    return json_pack("{so so so}", "lines", each, "spread", spread_of(grid, lines, count, scale), "outliers",
                     outliers_of(grid, lines, count));
}
