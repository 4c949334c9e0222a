#include "reports/render/paper.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "reports/render/pdf_library.h"

struct jt_paper {
    struct jt_pdf_library f;
    cairo_surface_t *surface;
    cairo_t *cairo;
    PangoLayout *layout;
    PangoFontDescription *fonts[JT_FACES];
    int ink; /* of the text in the layout */
};

static cairo_status_t append(void *out, const unsigned char *bytes, unsigned size)
{
    jt_buffer_add(out, bytes, size);
    return CAIRO_STATUS_SUCCESS;
}

struct jt_paper *jt_paper_open(const char *title, struct jt_buffer *out, struct jt_error *err)
{
    static const char *const faces[JT_FACES] = { "Sans", "Sans Bold", "Monospace" };
    struct jt_paper *p = jt_alloc(1, sizeof *p);
    if (jt_pdf_library_load(&p->f, err) < 0) {
        free(p);
        return NULL;
    }
    p->surface = p->f.cairo_pdf_surface_create_for_stream(append, out, JT_PAPER_WIDTH, JT_PAPER_HEIGHT);
    p->f.cairo_pdf_surface_set_metadata(p->surface, CAIRO_PDF_METADATA_TITLE, title);
    p->cairo = p->f.cairo_create(p->surface);
    p->f.cairo_set_line_join(p->cairo, CAIRO_LINE_JOIN_ROUND);
    p->layout = p->f.pango_cairo_create_layout(p->cairo);
    p->f.pango_context_set_round_glyph_positions(p->f.pango_layout_get_context(p->layout), false);
    p->f.pango_layout_set_wrap(p->layout, PANGO_WRAP_WORD_CHAR);
    p->f.pango_layout_set_auto_dir(p->layout, false); /* a name in Hebrew must not turn its whole line round */
    for (int face = 0; face < JT_FACES; face++)
        p->fonts[face] = p->f.pango_font_description_from_string(faces[face]);
    return p;
}

static void dip(struct jt_paper *p, int ink, double opacity)
{
    unsigned colour = jt_palette[ink].light;
    p->f.cairo_set_source_rgba(p->cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0,
                               (colour & 255) / 255.0, opacity);
}

struct jt_xy jt_paper_measure(struct jt_paper *p, const char *text, struct jt_pen pen, double width)
{
    int across, down;
    p->ink = pen.ink;
    p->f.pango_font_description_set_absolute_size(p->fonts[pen.face], pen.size * PANGO_SCALE);
    p->f.pango_layout_set_font_description(p->layout, p->fonts[pen.face]);
    p->f.pango_layout_set_width(p->layout, width > 0 ? (int)(width * PANGO_SCALE) : -1);
    p->f.pango_layout_set_text(p->layout, text ? text : "", -1);
    p->f.pango_layout_get_size(p->layout, &across, &down);
    return (struct jt_xy){ (double)across / PANGO_SCALE, text ? (double)down / PANGO_SCALE : 0 };
}

void jt_paper_show(struct jt_paper *p, struct jt_xy corner)
{
    dip(p, p->ink, 1);
    p->f.cairo_move_to(p->cairo, corner.x, corner.y);
    p->f.pango_cairo_show_layout(p->cairo, p->layout);
    p->f.cairo_new_path(p->cairo);
}

static void path(void *paper, const struct jt_xy *points, size_t count, int ink, enum jt_stroke stroke)
{
    struct jt_paper *p = paper;
    for (size_t i = 0; i < count; i++)
        (i ? p->f.cairo_line_to : p->f.cairo_move_to)(p->cairo, points[i].x, points[i].y);
    dip(p, ink, stroke == JT_STROKE_WASH ? 0.25 : 1);
    p->f.cairo_set_line_width(p->cairo, stroke == JT_STROKE_LINE ? 1.6 : stroke == JT_STROKE_THIN ? 0.8 : 1);
    p->f.cairo_set_dash(p->cairo, (const double[]){ 4, 3 }, stroke == JT_STROKE_DASHED ? 2 : 0, 0);
    (stroke == JT_STROKE_WASH ? p->f.cairo_fill : p->f.cairo_stroke)(p->cairo);
}

static void boxes(void *paper, const struct jt_box *items, size_t count, int ink)
{
    struct jt_paper *p = paper;
    double bleed = count > 1 ? 0.3 : 0; /* or a viewer's smoothing shows the paper between neighbours */
    for (const struct jt_box *box = items; box < items + count; box++)
        p->f.cairo_rectangle(p->cairo, box->x, box->y, box->width + bleed, box->height + bleed);
    dip(p, ink, 1);
    p->f.cairo_fill(p->cairo);
}

static void dot(void *paper, struct jt_xy centre, double radius, int ink)
{
    struct jt_paper *p = paper;
    p->f.cairo_arc(p->cairo, centre.x, centre.y, radius, 0, 2 * M_PI);
    dip(p, ink, 1);
    p->f.cairo_fill(p->cairo);
}

static void text(void *paper, struct jt_xy at, const char *words, int ink, enum jt_anchor anchor)
{
    struct jt_paper *p = paper;
    double width = jt_paper_measure(p, words, (struct jt_pen){ JT_CHART_FONT, ink }, 0).x;
    double ascent = (double)p->f.pango_layout_get_baseline(p->layout) / PANGO_SCALE;
    jt_paper_show(p, (struct jt_xy){ at.x - width * anchor / JT_ANCHOR_END, at.y - ascent });
}

void jt_paper_fill(struct jt_paper *p, struct jt_box box, int ink)
{
    boxes(p, &box, 1, ink);
}

void jt_paper_chart(struct jt_paper *p, const struct jt_chart *chart, struct jt_xy corner, double scale)
{
    p->f.cairo_save(p->cairo);
    p->f.cairo_translate(p->cairo, corner.x, corner.y);
    p->f.cairo_scale(p->cairo, scale, scale);
    jt_chart_draw(chart, &(struct jt_canvas){ path, boxes, dot, text, p });
    p->f.cairo_restore(p->cairo);
}

void jt_paper_turn(struct jt_paper *p)
{
    p->f.cairo_show_page(p->cairo);
}

int jt_paper_close(struct jt_paper *p, struct jt_error *err)
{
    cairo_status_t status = p->f.cairo_status(p->cairo);
    for (int face = 0; face < JT_FACES; face++)
        p->f.pango_font_description_free(p->fonts[face]);
    p->f.g_object_unref(p->layout);
    p->f.cairo_destroy(p->cairo);
    p->f.cairo_surface_finish(p->surface);
    if (!status)
        status = p->f.cairo_surface_status(p->surface);
    p->f.cairo_surface_destroy(p->surface);
    int result = status ? jt_fail(err, EIO, "cannot draw the PDF: %s", p->f.cairo_status_to_string(status)) : 0;
    free(p);
    return result;
}
