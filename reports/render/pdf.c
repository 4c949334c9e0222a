/* A page as PDF: blocks flow down A4 sheets. Each is laid out twice, first only to learn whether it fits. */
#include <cairo-pdf.h>
#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <math.h>
#include <pango/pangocairo.h>

#include "lib/base/library.h"
#include "lib/base/memory.h"
#include "reports/render/chart.h"
#include "reports/render/formats.h"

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

static int load_library(struct pdf_library *library, struct jt_error *err)
{
    void *handle = jt_library_open("libpangocairo-1.0.so.0", err); /* it brings the others */
    if (!handle)
        return -1;
    const struct {
        const char *name;
        void **address;
    } wanted[] = {
#define WANT(name) { #name, (void **)&library->name },
        PDF_FUNCTIONS(WANT)
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].address = dlsym(handle, wanted[i].name);
        if (!*wanted[i].address)
            return jt_fail(err, ENOSYS, "%s", dlerror());
    }
    return 0;
}

#define PAPER_WIDTH 595.28 /* A4, in points; places count from the top left */
#define PAPER_HEIGHT 841.89

struct pen {
    double size;
    int ink;
    enum { FACE_PLAIN, FACE_BOLD, FACE_CODE, FACES } face;
};

struct paper {
    struct pdf_library f;
    cairo_surface_t *surface;
    cairo_t *cairo;
    PangoLayout *layout;
    PangoFontDescription *fonts[FACES];
    int ink; /* of the text in the layout */
};

static cairo_status_t append(void *out, const unsigned char *bytes, unsigned size)
{
    jt_buffer_add(out, bytes, size);
    return CAIRO_STATUS_SUCCESS;
}

static int paper_open(struct paper *p, const char *title, struct jt_buffer *out, struct jt_error *err)
{
    static const char *const faces[FACES] = { "Sans", "Sans Bold", "Monospace" };
    if (load_library(&p->f, err) < 0) {
        err->errnum = ENOSYS;
        jt_wrap(err, "a PDF needs cairo and pango, which cannot be loaded");
        return jt_hint(
            err, "Use --format html. For a PDF, use the full jobtally with libpangocairo-1.0-0 (pango on RHEL).");
    }
    p->surface = p->f.cairo_pdf_surface_create_for_stream(append, out, PAPER_WIDTH, PAPER_HEIGHT);
    p->f.cairo_pdf_surface_set_metadata(p->surface, CAIRO_PDF_METADATA_TITLE, title);
    p->cairo = p->f.cairo_create(p->surface);
    p->f.cairo_set_line_join(p->cairo, CAIRO_LINE_JOIN_ROUND);
    p->layout = p->f.pango_cairo_create_layout(p->cairo);
    p->f.pango_context_set_round_glyph_positions(p->f.pango_layout_get_context(p->layout), false);
    p->f.pango_layout_set_wrap(p->layout, PANGO_WRAP_WORD_CHAR);
    p->f.pango_layout_set_auto_dir(p->layout, false); /* a name in Hebrew must not turn its whole line round */
    for (int face = 0; face < FACES; face++)
        p->fonts[face] = p->f.pango_font_description_from_string(faces[face]);
    return 0;
}

static void set_colour(struct paper *p, int ink, double opacity)
{
    unsigned colour = jt_palette[ink].light;
    p->f.cairo_set_source_rgba(p->cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0,
                               (colour & 255) / 255.0, opacity);
}

/* The room that text takes, wrapped at width unless that is 0. NULL takes none. */
static struct jt_xy paper_measure(struct paper *p, const char *text, struct pen pen, double width)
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

/* Draws the text that was last measured. */
static void paper_show(struct paper *p, struct jt_xy corner)
{
    set_colour(p, p->ink, 1);
    p->f.cairo_move_to(p->cairo, corner.x, corner.y);
    p->f.pango_cairo_show_layout(p->cairo, p->layout);
    p->f.cairo_new_path(p->cairo);
}

static void draw_path(void *paper, const struct jt_xy *points, size_t count, int ink, enum jt_stroke stroke)
{
    static const double widths[] = {
        [JT_STROKE_LINE] = 1.6, [JT_STROKE_THIN] = 0.8, [JT_STROKE_DASHED] = 1, [JT_STROKE_WASH] = 1
    };
    struct paper *p = paper;
    for (size_t i = 0; i < count; i++)
        (i ? p->f.cairo_line_to : p->f.cairo_move_to)(p->cairo, points[i].x, points[i].y);
    set_colour(p, ink, stroke == JT_STROKE_WASH ? 0.25 : 1);
    p->f.cairo_set_line_width(p->cairo, widths[stroke]);
    p->f.cairo_set_dash(p->cairo, (const double[]){ 4, 3 }, stroke == JT_STROKE_DASHED ? 2 : 0, 0);
    (stroke == JT_STROKE_WASH ? p->f.cairo_fill : p->f.cairo_stroke)(p->cairo);
}

static void draw_boxes(void *paper, const struct jt_box *items, size_t count, int ink)
{
    struct paper *p = paper;
    double bleed = count > 1 ? 0.3 : 0; /* or a viewer's smoothing shows the paper between neighbours */
    for (const struct jt_box *box = items; box < items + count; box++)
        p->f.cairo_rectangle(p->cairo, box->x, box->y, box->width + bleed, box->height + bleed);
    set_colour(p, ink, 1);
    p->f.cairo_fill(p->cairo);
}

static void draw_dot(void *paper, struct jt_xy centre, double radius, int ink)
{
    struct paper *p = paper;
    p->f.cairo_arc(p->cairo, centre.x, centre.y, radius, 0, 2 * M_PI);
    set_colour(p, ink, 1);
    p->f.cairo_fill(p->cairo);
}

static void draw_text(void *paper, struct jt_xy at, const char *words, int ink, enum jt_anchor anchor)
{
    struct paper *p = paper;
    double width = paper_measure(p, words, (struct pen){ JT_CHART_FONT, ink }, 0).x;
    double ascent = (double)p->f.pango_layout_get_baseline(p->layout) / PANGO_SCALE;
    paper_show(p, (struct jt_xy){ at.x - width * anchor / JT_ANCHOR_END, at.y - ascent });
}

static void paper_chart(struct paper *p, const struct jt_chart *chart, struct jt_xy corner, double scale)
{
    p->f.cairo_save(p->cairo);
    p->f.cairo_translate(p->cairo, corner.x, corner.y);
    p->f.cairo_scale(p->cairo, scale, scale);
    jt_chart_draw(chart, &(struct jt_canvas){ draw_path, draw_boxes, draw_dot, draw_text, p });
    p->f.cairo_restore(p->cairo);
}

static int paper_close(struct paper *p, struct jt_error *err)
{
    cairo_status_t status = p->f.cairo_status(p->cairo);
    for (int face = 0; face < FACES; face++)
        p->f.pango_font_description_free(p->fonts[face]);
    p->f.g_object_unref(p->layout);
    p->f.cairo_destroy(p->cairo);
    p->f.cairo_surface_finish(p->surface);
    if (!status)
        status = p->f.cairo_surface_status(p->surface);
    p->f.cairo_surface_destroy(p->surface);
    return status ? jt_fail(err, ENOSYS, "cannot draw the PDF: %s", p->f.cairo_status_to_string(status)) : 0;
}

enum { MARGIN = 42, PAD = 7, GAP = 6, LABEL = 52, GUTTER = 18, FIGURES_ACROSS = 4, TABLE_ROW = 13 };
#define WIDTH (PAPER_WIDTH - 2 * MARGIN)
#define FOOT (PAPER_HEIGHT - MARGIN - 8)

static const struct pen body = { 8.5, JT_INK_TEXT }, faint = { 8.5, JT_INK_FAINT }, small = { 7, JT_INK_FAINT },
                        bold = { 8.5, JT_INK_TEXT, FACE_BOLD };

struct flow {
    struct paper *paper;
    const struct jt_page *page;
    const char *heading; /* waits for what follows it, so as to stay on its sheet */
    double y;
    int sheet;
    bool drawing;
};

/* Lays out count blocks in box, whose height is known only when drawing. Returns the height that they need. */
typedef double layout(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box);

static const struct pen code = { 8.5, JT_INK_TEXT, FACE_CODE };

static double put(struct flow *flow, const char *text, struct pen pen, double x, double y, double width)
{
    double height = paper_measure(flow->paper, text, pen, width).y;
    if (flow->drawing && text)
        paper_show(flow->paper, (struct jt_xy){ x, y });
    return text ? height + 2.5 : 0;
}

static void fill(struct flow *flow, struct jt_box box, int ink)
{
    if (flow->drawing)
        draw_boxes(flow->paper, &box, 1, ink);
}

static void end_sheet(struct flow *flow)
{
    g_autofree char *footer = jt_format("%s  |  jobtally  |  page %d", flow->page->title, ++flow->sheet);
    put(flow, footer, small, MARGIN, FOOT + 14, WIDTH);
    flow->paper->f.cairo_show_page(flow->paper->cairo);
    flow->y = MARGIN;
}

/* Returns whether that took a new sheet. */
static bool make_room(struct flow *flow, double height)
{
    bool turning = flow->y + height + (flow->heading ? 28 : 0) > FOOT && flow->y > MARGIN;
    flow->drawing = true;
    if (turning)
        end_sheet(flow);
    if (flow->heading) {
        flow->y += flow->y > MARGIN ? 8 : 0;
        flow->y += put(flow, flow->heading, (struct pen){ 11, JT_INK_TEXT, FACE_BOLD }, MARGIN, flow->y, WIDTH) + 3;
        flow->heading = NULL;
    }
    return turning;
}

static void panel(struct flow *flow, struct jt_box box, enum jt_tone tone)
{
    fill(flow, box, JT_INK_PANEL);
    fill(flow, (struct jt_box){ box.x, box.y, 3, box.height }, JT_INK_TONE + (int)tone);
}

static double lead(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box)
{
    double y = box.y + PAD, x = box.x + 3 + PAD;
    panel(flow, box, blocks->tone);
    for (size_t i = 0; i < count; i++) {
        struct pen pen = { 9.5, i ? JT_INK_TEXT : JT_INK_TONE + (int)blocks->tone, i ? FACE_PLAIN : FACE_BOLD };
        put(flow, blocks[i].label, (struct pen){ 9.5, JT_INK_FAINT }, x, y, LABEL);
        y += put(flow, blocks[i].text, pen, x + LABEL, y, box.width - LABEL - 3 * PAD) + 1;
        y += put(flow, blocks[i].code, code, x + LABEL, y, box.width - LABEL - 3 * PAD);
    }
    return y + PAD - 3 - box.y;
}

static double fact(struct flow *flow, const struct jt_block *block, size_t count, struct jt_box box)
{
    (void)count;
    put(flow, block->label, faint, box.x, box.y, LABEL);
    double height = put(flow, block->text, body, box.x + LABEL, box.y, box.width - LABEL);
    return height + put(flow, block->code, code, box.x + LABEL, box.y + height, box.width - LABEL);
}

static double note(struct flow *flow, const struct jt_block *block, size_t count, struct jt_box box)
{
    (void)count;
    return put(flow, block->text, (struct pen){ 7.5, JT_INK_FAINT }, box.x, box.y, box.width);
}

static double figures(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box)
{
    double width = (box.width + GAP) / (double)count - GAP, inner = width - 2 * PAD, height = 0;
    for (size_t i = 0; i < count; i++) {
        double x = box.x + (double)i * (width + GAP) + PAD, y = box.y + PAD;
        fill(flow, (struct jt_box){ x - PAD, box.y, width, box.height }, JT_INK_PANEL);
        y += put(flow, blocks[i].label, small, x, y, inner);
        y += put(flow, blocks[i].value, (struct pen){ 13, JT_INK_TEXT, FACE_BOLD }, x, y, inner);
        if (!isnan(blocks[i].share)) {
            fill(flow, (struct jt_box){ x, y, inner, 3.5 }, JT_INK_RULE);
            fill(flow, (struct jt_box){ x, y, inner * blocks[i].share, 3.5 }, JT_INK_TONE + (int)blocks[i].tone);
            y += 7;
        }
        y += put(flow, blocks[i].text, small, x, y, inner);
        height = fmax(height, y + PAD - 2 - box.y);
    }
    return height;
}

static double finding(struct flow *flow, const struct jt_block *block, size_t count, struct jt_box box)
{
    (void)count;
    double x = box.x + 3 + PAD, y = box.y + PAD, width = box.width - 3 * PAD;
    panel(flow, box, block->tone);
    struct pen pen = { 8.5, JT_INK_TONE + (int)block->tone, FACE_BOLD };
    double label = put(flow, block->label, pen, x, y, block->value ? LABEL : width);
    y += fmax(label, put(flow, block->value, faint, x + LABEL, y, width - LABEL));
    y += put(flow, block->text, body, x, y, width);
    y += put(flow, block->advice, body, x, y, width);
    y += put(flow, block->code, code, x, y + 1, width);
    y += put(flow, block->link, (struct pen){ 8.5, JT_INK_TONE }, x, y, width);
    return y + PAD - 2 - box.y;
}

static double charts(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box)
{
    double width = (box.width - GUTTER) / 2, scale = width / JT_CHART_WIDTH, height = 0;
    for (size_t i = 0; i < count; i++) {
        double x = box.x + (double)i * (width + GUTTER), y = box.y;
        y += put(flow, blocks[i].label, bold, x, y, width);
        if (flow->drawing)
            paper_chart(flow->paper, &blocks[i].chart, (struct jt_xy){ x, y }, scale);
        y += jt_chart_height(&blocks[i].chart) * scale + 2;
        y += put(flow, blocks[i].text, small, x, y, width);
        height = fmax(height, y - box.y);
    }
    return height;
}

static void table_row(struct flow *flow, const struct jt_page_table *table, size_t row, const double *widths,
                      double scale)
{
    struct pen pen = { 7.5 * fmin(scale, 1), row ? JT_INK_TEXT : JT_INK_FAINT };
    double x = MARGIN;
    for (size_t c = 0; c < table->columns; x += widths[c++] * scale) {
        double width = paper_measure(flow->paper, table->cells[row * table->columns + c], pen, 0).x;
        paper_show(flow->paper,
                   (struct jt_xy){ table->right[c] ? x + widths[c] * scale - width - 3 : x + 3, flow->y + 2 });
    }
    flow->y += TABLE_ROW;
    fill(flow, (struct jt_box){ MARGIN, flow->y, WIDTH, 0.4 }, row ? JT_INK_RULE : JT_INK_FAINT);
}

/* A table that is too wide gets smaller type, and one that is too long has its heading on each sheet. */
static void add_table(struct flow *flow, const struct jt_block *block)
{
    const struct jt_page_table *table = &block->table;
    g_autofree double *widths = jt_alloc(table->columns, sizeof *widths);
    double all = 0;
    for (size_t c = 0; c < table->columns; all += widths[c++])
        for (size_t r = 0; r < table->rows; r++)
            widths[c] = fmax(
                widths[c],
                10 + paper_measure(flow->paper, table->cells[r * table->columns + c], (struct pen){ 7.5 }, 0).x);
    make_room(flow, 4 * TABLE_ROW);
    flow->y += put(flow, block->label, bold, MARGIN, flow->y, WIDTH);
    for (size_t r = 0; r < table->rows; r++) {
        if (make_room(flow, TABLE_ROW) && r)
            table_row(flow, table, 0, widths, WIDTH / all);
        table_row(flow, table, r, widths, WIDTH / all);
    }
    flow->y += 2 * GAP;
}

static const struct kind {
    layout *lay_out;
    size_t together; /* how many at most */
    double after;
} kinds[] = {
    [JT_BLOCK_LEAD] = { lead, 8, GAP },       [JT_BLOCK_FACT] = { fact, 1, 1 },
    [JT_BLOCK_FINDING] = { finding, 1, GAP }, [JT_BLOCK_FIGURE] = { figures, FIGURES_ACROSS, GAP },
    [JT_BLOCK_NOTE] = { note, 1, 2 },         [JT_BLOCK_CHART] = { charts, 2, GAP },
    [JT_BLOCK_PARAGRAPH] = { note, 1, GAP },
};

/* Returns how many blocks it took. */
static size_t add_blocks(struct flow *flow, size_t first)
{
    const struct jt_block *block = &flow->page->blocks[first];
    if (block->kind == JT_BLOCK_LINKS || block->kind == JT_BLOCK_FORM)
        return 1;
    if (block->kind == JT_BLOCK_HEADING) {
        flow->heading = block->text;
        return 1;
    }
    if (block->kind == JT_BLOCK_TABLE) {
        add_table(flow, block);
        return 1;
    }
    const struct kind *kind = &kinds[block->kind];
    size_t left = jt_page_group(flow->page, first), rows = (left + kind->together - 1) / kind->together;
    size_t count = (left + rows - 1) / rows; /* rows of even length */
    flow->drawing = false;
    double height = kind->lay_out(flow, block, count, (struct jt_box){ MARGIN, 0, WIDTH, 0 });
    make_room(flow, height);
    kind->lay_out(flow, block, count, (struct jt_box){ MARGIN, flow->y, WIDTH, height });
    flow->y += height + kind->after + (count == left ? 3 : 0);
    return count;
}

int jt_page_write_pdf(const struct jt_page *page, struct jt_buffer *out, struct jt_error *err)
{
    struct paper paper = { 0 };
    if (paper_open(&paper, page->title, out, err) < 0)
        return -1;
    struct flow flow = { &paper, page, .y = MARGIN, .drawing = true };
    flow.y += put(&flow, page->title, (struct pen){ 16, JT_INK_TEXT, FACE_BOLD }, MARGIN, flow.y, WIDTH);
    flow.y += put(&flow, page->subtitle, faint, MARGIN, flow.y, WIDTH) + GAP;
    for (size_t i = 0; i < page->count;)
        i += add_blocks(&flow, i);
    end_sheet(&flow);
    return paper_close(flow.paper, err);
}
