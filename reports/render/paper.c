#include "reports/render/paper.h"

#include <cairo-pdf.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pango/pangocairo.h>

#include "lib/base/library.h"
#include "lib/base/memory.h"

/* cairo and pango are loaded when a PDF is first drawn, so that nothing else needs them. They stay loaded, because
 * GObject cannot unregister its types. */
/* clang-format off */
#define PDF_FUNCTIONS(F) \
    F(cairo_arc) F(cairo_create) F(cairo_destroy) F(cairo_fill) F(cairo_line_to) F(cairo_move_to) \
    F(cairo_new_path) F(cairo_pdf_surface_create_for_stream) F(cairo_pdf_surface_set_metadata) F(cairo_rectangle) \
    F(cairo_restore) F(cairo_save) F(cairo_scale) F(cairo_set_dash) F(cairo_set_line_join) \
    F(cairo_set_line_width) F(cairo_set_source_rgba) F(cairo_show_page) F(cairo_status) \
    F(cairo_status_to_string) F(cairo_stroke) F(cairo_surface_destroy) F(cairo_surface_finish) \
    F(cairo_surface_status) F(cairo_translate) F(g_object_unref) F(pango_cairo_create_layout) \
    F(pango_cairo_show_layout) F(pango_context_set_round_glyph_positions) F(pango_font_description_free) \
    F(pango_font_description_from_string) F(pango_font_description_set_absolute_size) \
    F(pango_layout_get_baseline) F(pango_layout_get_context) F(pango_layout_get_size) \
    F(pango_layout_set_auto_dir) F(pango_layout_set_font_description) F(pango_layout_set_text) \
    F(pango_layout_set_width) F(pango_layout_set_wrap)
/* clang-format on */

struct pdf_library {
#define PDF_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    PDF_FUNCTIONS(PDF_MEMBER)
};

static int missing(struct jt_error *err)
{
    err->errnum = ENOSYS;
    jt_wrap(err, "a PDF needs cairo and pango, which cannot be loaded");
    return jt_hint(err,
                   "Use --format html. For a PDF, use the full jobtally with libpangocairo-1.0-0 (pango on RHEL).");
}

static int load_library(struct pdf_library *library, struct jt_error *err)
{
    void *handle = jt_library_open("libpangocairo-1.0.so.0", err); /* it brings the others */
    if (!handle)
        return missing(err);
    const struct {
        const char *name;
        void **address;
    } wanted[] = {
#define WANT(name) { #name, (void **)&library->name },
        PDF_FUNCTIONS(WANT)
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].address = dlsym(handle, wanted[i].name);
        if (!*wanted[i].address) {
            jt_fail(err, ENOSYS, "%s", dlerror());
            return missing(err);
        }
    }
    return 0;
}

struct jt_paper {
    struct pdf_library f;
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
    if (load_library(&p->f, err) < 0) {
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

static void set_colour(struct jt_paper *p, int ink, double opacity)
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
    set_colour(p, p->ink, 1);
    p->f.cairo_move_to(p->cairo, corner.x, corner.y);
    p->f.pango_cairo_show_layout(p->cairo, p->layout);
    p->f.cairo_new_path(p->cairo);
}

static void path(void *paper, const struct jt_xy *points, size_t count, int ink, enum jt_stroke stroke)
{
    static const double widths[] = {
        [JT_STROKE_LINE] = 1.6, [JT_STROKE_THIN] = 0.8, [JT_STROKE_DASHED] = 1, [JT_STROKE_WASH] = 1
    };
    struct jt_paper *p = paper;
    for (size_t i = 0; i < count; i++)
        (i ? p->f.cairo_line_to : p->f.cairo_move_to)(p->cairo, points[i].x, points[i].y);
    set_colour(p, ink, stroke == JT_STROKE_WASH ? 0.25 : 1);
    p->f.cairo_set_line_width(p->cairo, widths[stroke]);
    p->f.cairo_set_dash(p->cairo, (const double[]){ 4, 3 }, stroke == JT_STROKE_DASHED ? 2 : 0, 0);
    (stroke == JT_STROKE_WASH ? p->f.cairo_fill : p->f.cairo_stroke)(p->cairo);
}

static void boxes(void *paper, const struct jt_box *items, size_t count, int ink)
{
    struct jt_paper *p = paper;
    double bleed = count > 1 ? 0.3 : 0; /* or a viewer's smoothing shows the paper between neighbours */
    for (const struct jt_box *box = items; box < items + count; box++)
        p->f.cairo_rectangle(p->cairo, box->x, box->y, box->width + bleed, box->height + bleed);
    set_colour(p, ink, 1);
    p->f.cairo_fill(p->cairo);
}

static void dot(void *paper, struct jt_xy centre, double radius, int ink)
{
    struct jt_paper *p = paper;
    p->f.cairo_arc(p->cairo, centre.x, centre.y, radius, 0, 2 * M_PI);
    set_colour(p, ink, 1);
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
