/* A chart as inline SVG. Colours and strokes are classes of the page's style sheet. */
#include <math.h>

#include "reports/page/canvas.h"
#include "reports/page/writers.h"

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

void jt_svg_add_chart(const struct jt_chart *chart, const char *label, struct jt_buffer *out)
{
    jt_buffer_printf(out, "<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"", JT_CHART_WIDTH,
                     jt_chart_height(chart));
    jt_html_add_text(label, out);
    jt_buffer_puts(out, "\">");
    jt_chart_draw(chart, &(struct jt_canvas){ path, boxes, dot, text, out });
    jt_buffer_puts(out, "</svg>");
}
