#include "reports/documents/series/grid.h"

#include <glib.h>
#include <math.h>

#include "lib/base/memory.h"
#include "model/measure/walk.h"

struct jt_grid jt_grid_over(int64_t from, int64_t to, size_t most)
{
    static const int64_t units[] = { JT_MINUTE, 10 * JT_SECOND, JT_SECOND, 100 };
    int64_t span = jt_max(to - from, 1), step = (span + (int64_t)most - 1) / (int64_t)most;
    size_t u = 0;
    while (u + 1 < JT_COUNT(units) && units[u] > step)
        u++;
    step = (step + units[u] - 1) / units[u] * units[u];
    return (struct jt_grid){ from, from + span, step, (size_t)((span + step - 1) / step) };
}

/* Intervals come in order, so the current cell only moves forward. */
struct filling {
    const struct jt_grid *grid;
    struct jt_grid_cell *cell;
    int64_t end; /* of the cell */
};

static inline void hold(struct filling *f, int64_t from, int64_t to, double level)
{
    from = jt_max(from, f->grid->from);
    to = MIN(to, f->grid->to);
    while (from < to) {
        for (; f->end <= from; f->end += f->grid->step)
            f->cell++;
        int64_t end = MIN(to, f->end);
        f->cell->first = f->cell->covered ? f->cell->first : from;
        f->cell->peak = MAX(f->cell->peak, level);
        f->cell->amount += level * (double)(end - from);
        f->cell->covered += end - from;
        from = f->cell->last = end;
    }
}

/* Whether the next samples continue the current cell, and so can take the fast path. That holds up to *until. */
static bool continues_cell(const struct filling *f, const struct jt_slice *slice, int64_t at, int64_t *until)
{
    *until = jt_min(jt_min(f->end, f->grid->to), slice->to);
    return f->cell->covered && f->cell->last == at;
}

static void hold_more(struct jt_grid_cell *cell, int64_t to, double amount, double peak)
{
    cell->amount += amount;
    cell->peak = fmax(cell->peak, peak);
    cell->covered += to - cell->last;
    cell->last = to;
}

/* Takes the samples after this one that lie wholly in its cell, and returns the place of the last. */
static size_t hold_levels(struct jt_grid_cell *cell, const struct jt_column *gauge, size_t i, int64_t until,
                          int64_t longest)
{
    const struct jt_point *p = gauge->points;
    int64_t highest = 0;
    double amount = 0;
    for (; i + 1 < gauge->count && p[i + 1].at <= until && p[i + 1].at - p[i].at <= longest; i++) {
        highest = jt_max(highest, p[i + 1].value);
        amount += (double)p[i + 1].value * (double)(p[i + 1].at - p[i].at);
    }
    hold_more(cell, p[i].at, amount, (double)highest);
    return i;
}

/* The same for a counter, while it does not fall. */
static size_t hold_rates(struct jt_grid_cell *cell, const struct jt_column *counter, size_t i, int64_t until,
                         int64_t longest)
{
    const struct jt_point *p = counter->points;
    const int64_t first = p[i].value;
    double peak = 0;
    for (; i + 1 < counter->count && p[i + 1].at <= until && p[i + 1].at - p[i].at <= longest &&
           p[i + 1].value >= p[i].value;
         i++) {
        double rate = (double)(p[i + 1].value - p[i].value) / (double)(p[i + 1].at - p[i].at);
        peak = rate > peak ? rate : peak;
    }
    hold_more(cell, p[i].at, (double)(p[i].value - first), peak);
    return i;
}

void jt_grid_gauge(const struct jt_grid *grid, struct jt_grid_cell *cells, const struct jt_slice *slice,
                   const struct jt_column *gauge, int64_t longest)
{
    struct filling filling = { grid, cells, grid->from + grid->step };
    for (size_t i = 0; i < gauge->count; i++) {
        /* A sample stands for the time since the one before, or after a gap for its own moment. */
        const struct jt_point *point = &gauge->points[i];
        int64_t from = i && point->at - point[-1].at <= longest ? point[-1].at : point->at - 1;
        int64_t to = jt_min(point->at, slice->to);
        from = jt_max(from, slice->from);
        if (from >= to || to < grid->from - JT_RUN_EDGE || from > grid->to + JT_RUN_EDGE)
            continue;
        hold(&filling, jt_min(from, grid->to - 1), jt_max(to, grid->from + 1), (double)point->value);
        if (continues_cell(&filling, slice, point->at, &to))
            i = hold_levels(filling.cell, gauge, i, to, longest);
    }
}

/* Counters never fall, so a lower reading is one that missed something. */
struct reader {
    const struct jt_column *column;
    size_t next;
    int64_t value;
};

static int64_t growth_until(struct reader *reader, int64_t at)
{
    int64_t before = reader->value;
    for (; reader->next < reader->column->count && reader->column->points[reader->next].at <= at; reader->next++)
        reader->value = jt_max(reader->value, reader->column->points[reader->next].value);
    return reader->value - before;
}

void jt_grid_rate(const struct jt_grid *grid, struct jt_grid_cell *cells, const struct jt_slice *slice,
                  const struct jt_column *counter, const struct jt_column *per, int64_t longest)
{
    struct reader whole = { per };
    struct filling filling = { grid, cells, grid->from + grid->step };
    const struct jt_point *points = counter->points;
    const int64_t first = slice->from, last = slice->to;
    int64_t value = points[0].value;
    if (per)
        growth_until(&whole, points[0].at);
    for (size_t i = 1, count = counter->count; i < count; i++) {
        int64_t to = points[i].at, from = points[i - 1].at, grown = jt_max(points[i].value - value, 0);
        int64_t basis = per ? growth_until(&whole, to) : to - from;
        value += grown;
        if (to - from <= longest && basis > 0)
            hold(&filling, jt_max(from, first), to < last ? to : last,
                 (double)(per && grown > basis ? basis : grown) / (double)basis);
        if (!per && value == points[i].value && continues_cell(&filling, slice, to, &to)) {
            i = hold_rates(filling.cell, counter, i, to, longest);
            value = points[i].value;
        }
    }
}

void jt_grid_add(const struct jt_grid *grid, struct jt_grid_cell *total, const struct jt_grid_cell *part)
{
    for (const struct jt_grid_cell *end = part + grid->count; part < end; part++, total++) {
        if (!total->covered || !part->covered) {
            *total = total->covered ? *total : *part;
            continue;
        }
        bool at_once = part->first < total->last && total->first < part->last;
        total->amount += part->amount;
        total->peak = at_once ? total->peak + part->peak : fmax(total->peak, part->peak);
        total->first = jt_min(total->first, part->first);
        total->last = jt_max(total->last, part->last);
        total->covered = jt_min(total->covered + part->covered, total->last - total->first);
    }
}
