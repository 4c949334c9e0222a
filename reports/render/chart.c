/* The layout of every kind of chart, for any canvas. */
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "reports/render/canvas.h"
#include "reports/render/scale.h"

enum {
    LEFT = 40,
    RIGHT = JT_CHART_WIDTH - 14,
    TOP = 26,
    PLOT = 120,
    BELOW = 38,
    ROW = 17,
    BAR_TOP = 6,
    BAR_ROW = 20,
    NAME_COLUMNS = 18
};
#define CHARACTER (0.62 * JT_CHART_FONT) /* a generous mean width, since SVG cannot be asked */
#define TO_BASELINE (0.35 * JT_CHART_FONT)

struct plot {
    const struct jt_chart *chart;
    const struct jt_canvas *canvas;
    struct jt_ticks x, y;
    double left, bottom;
};

static double across(const struct plot *p, double x)
{
    return p->left + fmin(x / p->x.top, 1) * (RIGHT - p->left);
}

static double up(const struct plot *p, double y)
{
    return p->bottom - fmax(y, 0) / p->y.top * (p->bottom - TOP);
}

static void say(const struct plot *p, double x, double y, const char *text, enum jt_anchor anchor)
{
    p->canvas->text(p->canvas->context, (struct jt_xy){ x, y }, text, JT_INK_FAINT, anchor);
}

static double name_width(const char *name)
{
    return fmin((double)jt_text_columns(name), NAME_COLUMNS) * CHARACTER;
}

/* A long name loses its start: hosts and devices differ at the end. */
static void say_name(const struct plot *p, double x, double y, const char *name, int ink, enum jt_anchor anchor)
{
    size_t columns = jt_text_columns(name);
    char *shown = columns > NAME_COLUMNS
                      ? jt_format("...%s", name + jt_text_fitting(name, columns - NAME_COLUMNS + 4))
                      : jt_strdup(name);
    p->canvas->text(p->canvas->context, (struct jt_xy){ x, y }, shown, ink, anchor);
    free(shown);
}

static void rule(const struct plot *p, struct jt_xy from, struct jt_xy to, int ink, enum jt_stroke stroke)
{
    p->canvas->path(p->canvas->context, (struct jt_xy[]){ from, to }, 2, ink, stroke);
}

static double highest_of(const double *values, size_t count, double highest)
{
    for (size_t i = 0; values && i < count; i++)
        if (values[i] > highest)
            highest = values[i];
    return highest;
}

static double highest_in(const struct jt_chart *chart)
{
    double highest = chart->limit_name ? chart->limit : 0;
    for (const struct jt_trace *t = chart->traces; t < chart->traces + chart->trace_count; t++)
        highest = highest_of(t->high, chart->count, highest_of(t->y, chart->count, highest));
    return highest;
}

static void draw_x_axis(const struct plot *p)
{
    rule(p, (struct jt_xy){ p->left, p->bottom }, (struct jt_xy){ RIGHT, p->bottom }, JT_INK_FAINT, JT_STROKE_THIN);
    for (int i = 0; i * p->x.step <= p->x.top * (1 + 1e-9); i++) {
        double x = across(p, i * p->x.step);
        rule(p, (struct jt_xy){ x, p->bottom }, (struct jt_xy){ x, p->bottom + 4 }, JT_INK_FAINT, JT_STROKE_THIN);
        say(p, x, p->bottom + 17, jt_ticks_label(&p->x, i * p->x.step).text, JT_ANCHOR_MIDDLE);
    }
    say(p, (p->left + RIGHT) / 2, p->bottom + 32, p->x.title, JT_ANCHOR_MIDDLE);
}

static void draw_y_axis(const struct plot *p)
{
    say(p, 0, JT_CHART_FONT, p->y.title, JT_ANCHOR_START);
    for (int i = 0; i * p->y.step <= p->y.top * (1 + 1e-9); i++) {
        double y = up(p, i * p->y.step);
        rule(p, (struct jt_xy){ p->left, y }, (struct jt_xy){ RIGHT, y }, JT_INK_RULE, JT_STROKE_THIN);
        say(p, p->left - 6, y + TO_BASELINE, jt_ticks_label(&p->y, i * p->y.step).text, JT_ANCHOR_END);
    }
}

static int ink_of(size_t trace)
{
    return JT_INK_LINE + (int)(trace % JT_LINE_INKS);
}

/* Returns its height. Without a plot it only measures. */
static double legend(const struct jt_chart *chart, const struct plot *p)
{
    double x = LEFT, height = 0;
    for (size_t i = 0; i <= chart->trace_count; i++) {
        bool limit = i == chart->trace_count;
        const char *name = limit ? chart->limit_name : chart->traces[i].name;
        if (!name)
            continue;
        if (!height || x + 20 + name_width(name) > JT_CHART_WIDTH) {
            x = LEFT;
            height += ROW;
        }
        if (p) {
            double y = p->bottom + BELOW + height - ROW / 2.0;
            rule(p, (struct jt_xy){ x, y }, (struct jt_xy){ x + 15, y }, limit ? JT_INK_FAINT : ink_of(i),
                 limit ? JT_STROKE_DASHED : JT_STROKE_LINE);
            say_name(p, x + 20, y + TO_BASELINE, name, JT_INK_TEXT, JT_ANCHOR_START);
        }
        x += 28 + name_width(name);
    }
    return height;
}

/* Through the middle of each step, and out to both ends, so that a lone step between gaps shows too. */
static size_t trace_out(const struct plot *p, const double *values, size_t from, size_t to, struct jt_xy *points)
{
    double step = p->chart->step;
    size_t count = 0;
    points[count++] = (struct jt_xy){ across(p, (double)from * step), up(p, values[from]) };
    for (size_t i = from; i < to; i++)
        points[count++] = (struct jt_xy){ across(p, ((double)i + 0.5) * step), up(p, values[i]) };
    points[count++] = (struct jt_xy){ across(p, (double)to * step), up(p, values[to - 1]) };
    return count;
}

static void draw_line(const struct plot *p, const struct jt_trace *trace, int ink)
{
    size_t steps = p->chart->count;
    struct jt_xy *points = jt_alloc(2 * (steps + 2), sizeof *points);
    for (size_t from = 0, to; from < steps; from = to + 1) {
        for (to = from; to < steps && !isnan(trace->y[to]);)
            to++;
        if (to == from)
            continue;
        if (trace->low && trace->high) {
            size_t count = trace_out(p, trace->high, from, to, points);
            trace_out(p, trace->low, from, to, points + count);
            for (struct jt_xy *a = points + count, *b = a + count - 1; a < b; a++, b--) {
                struct jt_xy swapped = *a;
                *a = *b;
                *b = swapped;
            }
            p->canvas->path(p->canvas->context, points, 2 * count, ink, JT_STROKE_WASH);
        }
        p->canvas->path(p->canvas->context, points, trace_out(p, trace->y, from, to, points), ink, JT_STROKE_LINE);
    }
    free(points);
}

static void draw_dots(const struct plot *p, const struct jt_trace *trace, int ink)
{
    struct jt_xy *points = jt_alloc(p->chart->count, sizeof *points);
    size_t count = 0;
    for (size_t i = 0; i < p->chart->count; i++)
        if (!isnan(trace->y[i]))
            points[count++] = (struct jt_xy){ across(p, p->chart->xs[i]), up(p, trace->y[i]) };
    if (trace->joined && count > 1)
        p->canvas->path(p->canvas->context, points, count, ink, JT_STROKE_LINE);
    for (size_t i = 0; i < count; i++)
        p->canvas->dot(p->canvas->context, points[i], p->chart->count > 200 ? 1.5 : 3, ink);
    free(points);
}

static void draw_traces(struct plot *p)
{
    const struct jt_chart *chart = p->chart;
    bool dots = chart->kind == JT_CHART_XY;
    p->x = jt_ticks_for(&chart->x, highest_of(chart->xs, chart->count, 0), dots);
    draw_y_axis(p);
    draw_x_axis(p);
    if (chart->limit_name)
        rule(p, (struct jt_xy){ p->left, up(p, chart->limit) }, (struct jt_xy){ RIGHT, up(p, chart->limit) },
             JT_INK_FAINT, JT_STROKE_DASHED);
    for (size_t i = 0; i < chart->trace_count; i++)
        (dots ? draw_dots : draw_line)(p, &chart->traces[i], ink_of(i));
    legend(chart, p);
}

static double heat_height(const struct jt_chart *chart)
{
    return fmin(fmax((double)chart->trace_count * 14, PLOT), 192);
}

static int heat_of(const struct plot *p, double value)
{
    return isnan(value) ? -1 : (int)fmin(value / p->y.top * JT_HEAT_INKS, JT_HEAT_INKS - 1);
}

/* Neighbours of one colour are one box. A marked row is drawn last and thicker, so that it shows among hundreds. */
static void draw_cells(const struct plot *p, bool marked)
{
    const struct jt_chart *chart = p->chart;
    double row = (p->bottom - TOP) / (double)chart->trace_count, height = marked ? fmax(row, 2.5) : row;
    struct {
        struct jt_box *items;
        size_t count;
    } boxes[JT_HEAT_INKS] = { 0 };
    for (size_t r = 0; r < chart->trace_count; r++) {
        const double *y = chart->traces[r].y;
        for (size_t from = 0, to; chart->traces[r].marked == marked && from < chart->count; from = to) {
            int heat = heat_of(p, y[from]);
            for (to = from + 1; to < chart->count && heat_of(p, y[to]) == heat;)
                to++;
            double x = across(p, (double)from * chart->step);
            if (heat >= 0)
                *JT_PUSH(boxes[heat].items, boxes[heat].count) =
                    (struct jt_box){ x, TOP + ((double)r + 0.5) * row - height / 2,
                                     across(p, (double)to * chart->step) - x, height };
        }
    }
    for (int heat = 0; heat < JT_HEAT_INKS; heat++) {
        if (boxes[heat].count)
            p->canvas->boxes(p->canvas->context, boxes[heat].items, boxes[heat].count, JT_INK_HEAT + heat);
        free(boxes[heat].items);
    }
}

/* Marked rows are all named, pushed apart if need be; the others where there is room between those. */
static void name_rows(const struct plot *p)
{
    const struct jt_chart *chart = p->chart;
    double row = (p->bottom - TOP) / (double)chart->trace_count, free_from = 0, last = -ROW * 2;
    for (size_t r = 0; r < chart->trace_count; r++) {
        bool marked = chart->traces[r].marked, crowded = false;
        double y = TOP + ((double)r + 0.5) * row, shown = fmax(y, free_from);
        for (size_t next = r + 1; next < chart->trace_count && (double)(next - r) * row < 13; next++)
            crowded |= chart->traces[next].marked;
        if (!marked && (crowded || shown > y || (row < 13 && y - last < 2 * ROW)))
            continue;
        rule(p, (struct jt_xy){ p->left - 6, shown }, (struct jt_xy){ p->left, y }, JT_INK_FAINT, JT_STROKE_THIN);
        say_name(p, p->left - 8, shown + TO_BASELINE, chart->traces[r].name,
                 marked ? JT_INK_TONE + JT_TONE_POOR : JT_INK_FAINT, JT_ANCHOR_END);
        free_from = (last = shown) + 13;
    }
}

static void draw_heat(struct plot *p)
{
    enum { SWATCH = 14 };
    const struct jt_chart *chart = p->chart;
    for (size_t r = 0; r < chart->trace_count; r++)
        p->left = fmax(p->left, name_width(chart->traces[r].name) + 10);
    p->bottom = TOP + heat_height(chart);
    p->x = jt_ticks_for(&chart->x, 0, false);
    draw_cells(p, false);
    draw_cells(p, true);
    name_rows(p);
    draw_x_axis(p);
    struct jt_short_text top = jt_ticks_label(&p->y, p->y.top);
    double end = RIGHT - name_width(top.text) - 4, start = end - JT_HEAT_INKS * SWATCH;
    say(p, 0, JT_CHART_FONT, p->y.title, JT_ANCHOR_START);
    say(p, start - 4, JT_CHART_FONT, "0", JT_ANCHOR_END);
    say(p, end + 4, JT_CHART_FONT, top.text, JT_ANCHOR_START);
    for (int heat = 0; heat < JT_HEAT_INKS; heat++)
        p->canvas->boxes(p->canvas->context, &(struct jt_box){ start + heat * SWATCH, 3, SWATCH, 10 }, 1,
                         JT_INK_HEAT + heat);
}

static void draw_bars(struct plot *p)
{
    const struct jt_chart *chart = p->chart;
    for (size_t i = 0; i < chart->count; i++)
        p->left = fmax(p->left, name_width(chart->names[i]) + 10);
    p->bottom = BAR_TOP + (double)chart->count * BAR_ROW;
    p->x = p->y;
    for (size_t i = 0; i < chart->count; i++) {
        double y = BAR_TOP + (double)i * BAR_ROW, value = chart->traces[0].y[i];
        say_name(p, p->left - 6, y + 7 + TO_BASELINE, chart->names[i], JT_INK_TEXT, JT_ANCHOR_END);
        if (!isnan(value))
            p->canvas->boxes(p->canvas->context, &(struct jt_box){ p->left, y, across(p, value) - p->left, 14 }, 1,
                             JT_INK_LINE);
    }
    draw_x_axis(p);
}

double jt_chart_height(const struct jt_chart *chart)
{
    if (chart->kind == JT_CHART_BAR)
        return BAR_TOP + (double)chart->count * BAR_ROW + BELOW;
    return TOP + BELOW + (chart->kind == JT_CHART_HEAT ? heat_height(chart) : PLOT + legend(chart, NULL));
}

struct jt_plot_area jt_chart_draw(const struct jt_chart *chart, const struct jt_canvas *canvas)
{
    struct plot plot = { chart, canvas, .left = LEFT, .bottom = TOP + PLOT,
                         .y = jt_ticks_for(&chart->y, highest_in(chart), chart->kind != JT_CHART_HEAT) };
    if (chart->kind == JT_CHART_HEAT && plot.y.top > chart->y.least)
        plot.y = jt_ticks_for(&chart->y, plot.y.top, true);
    (chart->kind == JT_CHART_HEAT ? draw_heat : chart->kind == JT_CHART_BAR ? draw_bars : draw_traces)(&plot);
    double top = chart->kind == JT_CHART_BAR ? BAR_TOP - 3 : TOP;
    return (struct jt_plot_area){ { plot.left, top, RIGHT - plot.left, plot.bottom - top }, plot.x.top };
}
