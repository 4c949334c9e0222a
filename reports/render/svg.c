/* A chart as inline SVG. Colours and strokes are classes of the page's style sheet. */
#include <glib.h>
#include <math.h>

#include "lib/base/memory.h"
#include "reports/render/chart.h"
#include "reports/render/writers.h"

enum { READINGS_MAX = 20000 /* of a larger chart, only the names and times are read out */ };

static long tenths(double value)
{
    return lround(value * 10);
}

/* By hand, because a heat map has a hundred thousand of them and printf would take most of the time. */
static void add_number(struct jt_buffer *out, char before, long in_tenths)
{
    char text[32], *at = text + sizeof text;
    long rest = in_tenths < 0 ? -in_tenths : in_tenths;
    if (rest % 10) {
        *--at = (char)('0' + rest % 10);
        *--at = '.';
    }
    rest /= 10;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (in_tenths < 0)
        *--at = '-';
    *--at = before;
    jt_buffer_add(out, at, (size_t)(text + sizeof text - at));
}

static void path(void *out, const struct jt_xy *points, size_t count, int ink, enum jt_stroke stroke)
{
    static const char *const classes[] = { "line", "thin", "dashed", "wash" };
    jt_buffer_printf(out, "<path class=\"%s i%d\" d=\"", classes[stroke], ink);
    for (size_t i = 0; i < count; i++) {
        long y = tenths(points[i].y);
        if (i && i + 1 < count && y == tenths(points[i - 1].y) && y == tenths(points[i + 1].y))
            continue;
        add_number(out, i ? ' ' : 'M', tenths(points[i].x));
        add_number(out, ',', y);
    }
    jt_buffer_puts(out, "\"/>");
}

static void boxes(void *out, const struct jt_box *items, size_t count, int ink)
{
    jt_buffer_printf(out, "<path class=\"box i%d\" d=\"", ink);
    for (const struct jt_box *box = items; box < items + count; box++) {
        add_number(out, 'M', tenths(box->x));
        add_number(out, ',', tenths(box->y));
        add_number(out, 'H', tenths(box->x + box->width));
        add_number(out, 'V', tenths(box->y + box->height));
        add_number(out, 'H', tenths(box->x));
    }
    jt_buffer_puts(out, "\"/>");
}

static void dot(void *out, struct jt_xy centre, double radius, int ink)
{
    jt_buffer_printf(out, "<circle class=\"i%d\" cx=\"%.1f\" cy=\"%.1f\" r=\"%g\"/>", ink, centre.x, centre.y,
                     radius);
}

static void text(void *out, struct jt_xy at, const char *words, int ink, enum jt_anchor anchor)
{
    static const char *const anchors[] = { "start", "middle", "end" };
    jt_buffer_printf(out, "<text class=\"i%d\" x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", ink, at.x, at.y,
                     anchors[anchor]);
    jt_html_add_text(words, out);
    jt_buffer_puts(out, "</text>");
}

static void add_values(const char *attribute, const struct jt_axis *axis, const double *values, size_t count,
                       struct jt_buffer *out)
{
    jt_buffer_printf(out, " %s=\"", attribute);
    for (size_t i = 0; i < count; i++) {
        jt_buffer_puts(out, i ? "|" : "");
        jt_buffer_puts(out, jt_axis_reading(axis, values[i]).text);
    }
    jt_buffer_puts(out, "\"");
}

static void add_trace(const struct jt_chart *chart, const struct jt_trace *trace, size_t count, int ink,
                      struct jt_buffer *out)
{
    jt_buffer_printf(out, "<data class=\"i%d\"", ink);
    add_values("value", &chart->y, trace->y, count, out);
    if (trace->low && trace->high) {
        add_values("data-low", &chart->y, trace->low, count, out);
        add_values("data-high", &chart->y, trace->high, count, out);
    }
    jt_buffer_puts(out, ">");
    jt_html_add_text(trace->name ? trace->name : chart->y.label, out);
    jt_buffer_puts(out, "</data>");
}

/* Where each value lies across the chart, and what it is called there. */
static void add_places(const struct jt_chart *chart, struct jt_plot_area area, struct jt_buffer *out)
{
    g_autofree double *xs = jt_alloc(chart->count, sizeof *xs);
    double middle = chart->kind == JT_CHART_XY ? 0 : chart->step / 2;
    jt_buffer_puts(out, " data-at=\"");
    for (size_t i = 0; i < chart->count; i++) {
        xs[i] = chart->kind == JT_CHART_XY ? chart->xs[i] : (double)i * chart->step;
        jt_buffer_printf(out, "%s%.1f", i ? "|" : "",
                         area.box.x + fmin((xs[i] + middle) / area.x_end, 1) * area.box.width);
    }
    jt_buffer_puts(out, "\"");
    add_values("data-x", &chart->x, xs, chart->count, out);
}

/* The values in words, so that the script has only to pick one. Each <data> is a trace, or a row of a heat map or
 * of bars. */
static void add_readings(const struct jt_chart *chart, struct jt_plot_area area, struct jt_buffer *out)
{
    bool bars = chart->kind == JT_CHART_BAR, rows = bars || chart->kind == JT_CHART_HEAT;
    size_t count = chart->trace_count * chart->count > READINGS_MAX ? 0 : chart->count;
    jt_buffer_printf(out, "<div hidden class=\"readings\"%s data-box=\"%.1f|%.1f|%.1f|%.1f\" data-title=\"",
                     rows ? " data-rows" : "", area.box.x, area.box.y, area.box.width, area.box.height);
    jt_html_add_text(chart->x.unit == JT_UNIT_NUMBER ? chart->x.label : "", out);
    jt_buffer_puts(out, "\"");
    if (!bars)
        add_places(chart, area, out);
    jt_buffer_puts(out, ">");
    for (size_t i = 0; bars && i < chart->count; i++)
        add_trace(chart, &(struct jt_trace){ chart->names[i], chart->traces[0].y + i }, 1, JT_INK_TEXT, out);
    for (size_t i = 0; !bars && i < chart->trace_count; i++)
        add_trace(chart, &chart->traces[i], count, rows ? JT_INK_TEXT : JT_INK_LINE + (int)(i % JT_LINE_INKS), out);
    jt_buffer_puts(out, "</div>");
}

void jt_svg_add_chart(const struct jt_chart *chart, const char *label, bool readings, struct jt_buffer *out)
{
    jt_buffer_printf(out, "<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"", JT_CHART_WIDTH,
                     jt_chart_height(chart));
    jt_html_add_text(label, out);
    jt_buffer_puts(out, "\">");
    struct jt_plot_area area = jt_chart_draw(chart, &(struct jt_canvas){ path, boxes, dot, text, out });
    jt_buffer_puts(out, "</svg>");
    if (readings)
        add_readings(chart, area, out);
}
