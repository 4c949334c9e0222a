/* A page as PDF: blocks flow down A4 sheets. Each is laid out twice, first only to learn whether it fits. */
#include <glib.h>
#include <math.h>

#include "lib/base/memory.h"
#include "reports/render/paper.h"
#include "reports/render/writers.h"

enum { MARGIN = 42, PAD = 7, GAP = 6, LABEL = 52, GUTTER = 18, FIGURES_ACROSS = 4, TABLE_ROW = 13 };
#define WIDTH (JT_PAPER_WIDTH - 2 * MARGIN)
#define FOOT (JT_PAPER_HEIGHT - MARGIN - 8)

static const struct jt_pen body = { 8.5, JT_INK_TEXT }, faint = { 8.5, JT_INK_FAINT }, small = { 7, JT_INK_FAINT },
                           bold = { 8.5, JT_INK_TEXT, JT_FACE_BOLD };

struct flow {
    struct jt_paper *paper;
    const struct jt_page *page;
    const char *heading; /* waits for what follows it, so as to stay on its sheet */
    double y;
    int sheet;
    bool drawing;
};

/* Lays out count blocks in box, whose height is known only when drawing. Returns the height that they need. */
typedef double layout(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box);

static double put(struct flow *flow, const char *text, struct jt_pen pen, double x, double y, double width)
{
    double height = jt_paper_measure(flow->paper, text, pen, width).y;
    if (flow->drawing && text)
        jt_paper_show(flow->paper, (struct jt_xy){ x, y });
    return text ? height + 2.5 : 0;
}

static void fill(struct flow *flow, struct jt_box box, int ink)
{
    if (flow->drawing)
        jt_paper_fill(flow->paper, box, ink);
}

static void end_sheet(struct flow *flow)
{
    g_autofree char *footer = jt_format("%s  |  jobtally  |  page %d", flow->page->title, ++flow->sheet);
    put(flow, footer, small, MARGIN, FOOT + 14, WIDTH);
    jt_paper_turn(flow->paper);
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
        flow->y +=
            put(flow, flow->heading, (struct jt_pen){ 11, JT_INK_TEXT, JT_FACE_BOLD }, MARGIN, flow->y, WIDTH) + 3;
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
        struct jt_pen pen = { 9.5, i ? JT_INK_TEXT : JT_INK_TONE + (int)blocks->tone,
                              i ? JT_FACE_PLAIN : JT_FACE_BOLD };
        put(flow, blocks[i].label, (struct jt_pen){ 9.5, JT_INK_FAINT }, x, y, LABEL);
        y += put(flow, blocks[i].text, pen, x + LABEL, y, box.width - LABEL - 3 * PAD) + 1;
    }
    return y + PAD - 3 - box.y;
}

static double fact(struct flow *flow, const struct jt_block *block, size_t count, struct jt_box box)
{
    (void)count;
    put(flow, block->label, faint, box.x, box.y, LABEL);
    return put(flow, block->text, body, box.x + LABEL, box.y, box.width - LABEL);
}

static double note(struct flow *flow, const struct jt_block *block, size_t count, struct jt_box box)
{
    (void)count;
    return put(flow, block->text, (struct jt_pen){ 7.5, JT_INK_FAINT }, box.x, box.y, box.width);
}

static double figures(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box)
{
    double width = (box.width + GAP) / (double)count - GAP, inner = width - 2 * PAD, height = 0;
    for (size_t i = 0; i < count; i++) {
        double x = box.x + (double)i * (width + GAP) + PAD, y = box.y + PAD;
        fill(flow, (struct jt_box){ x - PAD, box.y, width, box.height }, JT_INK_PANEL);
        y += put(flow, blocks[i].label, small, x, y, inner);
        y += put(flow, blocks[i].value, (struct jt_pen){ 13, JT_INK_TEXT, JT_FACE_BOLD }, x, y, inner);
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
    struct jt_pen pen = { 8.5, JT_INK_TONE + (int)block->tone, JT_FACE_BOLD };
    double label = put(flow, block->label, pen, x, y, block->value ? LABEL : width);
    y += fmax(label, put(flow, block->value, faint, x + LABEL, y, width - LABEL));
    y += put(flow, block->text, body, x, y, width);
    y += put(flow, block->advice, body, x, y, width);
    y += put(flow, block->code, (struct jt_pen){ 8.5, JT_INK_TEXT, JT_FACE_CODE }, x, y + 1, width);
    y += put(flow, block->link, (struct jt_pen){ 8.5, JT_INK_TONE }, x, y, width);
    return y + PAD - 2 - box.y;
}

static double charts(struct flow *flow, const struct jt_block *blocks, size_t count, struct jt_box box)
{
    double width = (box.width - GUTTER) / 2, scale = width / JT_CHART_WIDTH, height = 0;
    for (size_t i = 0; i < count; i++) {
        double x = box.x + (double)i * (width + GUTTER), y = box.y;
        y += put(flow, blocks[i].label, bold, x, y, width);
        if (flow->drawing)
            jt_paper_chart(flow->paper, &blocks[i].chart, (struct jt_xy){ x, y }, scale);
        y += jt_chart_height(&blocks[i].chart) * scale + 2;
        y += put(flow, blocks[i].text, small, x, y, width);
        height = fmax(height, y - box.y);
    }
    return height;
}

static void table_row(struct flow *flow, const struct jt_page_table *table, size_t row, const double *widths,
                      double scale)
{
    struct jt_pen pen = { 7.5 * fmin(scale, 1), row ? JT_INK_TEXT : JT_INK_FAINT };
    double x = MARGIN;
    for (size_t c = 0; c < table->columns; x += widths[c++] * scale) {
        double width = jt_paper_measure(flow->paper, table->cells[row * table->columns + c], pen, 0).x;
        jt_paper_show(flow->paper,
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
            widths[c] = fmax(widths[c], 10 + jt_paper_measure(flow->paper, table->cells[r * table->columns + c],
                                                              (struct jt_pen){ 7.5 }, 0)
                                                 .x);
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
    struct flow flow = { jt_paper_open(page->title, out, err), page, .y = MARGIN, .drawing = true };
    if (!flow.paper)
        return -1;
    flow.y += put(&flow, page->title, (struct jt_pen){ 16, JT_INK_TEXT, JT_FACE_BOLD }, MARGIN, flow.y, WIDTH);
    flow.y += put(&flow, page->subtitle, faint, MARGIN, flow.y, WIDTH) + GAP;
    for (size_t i = 0; i < page->count;)
        i += add_blocks(&flow, i);
    end_sheet(&flow);
    return jt_paper_close(flow.paper, err);
}
