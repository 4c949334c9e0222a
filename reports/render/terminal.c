/* A page as text. Nothing in a page can steer a terminal, so the only escape sequences are the ones here. */
#include <glib.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/render/formats.h"

enum { WIDTH = 80, INDENT = 9, PLAIN_BAR = 20, RICH_BAR = 10, SPARKS = 16 };

struct screen {
    struct jt_buffer *out;
    size_t start; /* where in out the page begins */
    bool rich;
};

static const char *const colours[] = { "36", "32", "33", "31" }; /* by tone */

static void paint(const struct screen *s, const char *style, const char *text, size_t length)
{
    if (s->rich && style && length)
        jt_buffer_printf(s->out, "\033[%sm%.*s\033[0m", style, (int)length, text);
    else
        jt_buffer_add(s->out, text, length);
}

/* Returns the column that it ends at. */
static size_t put_label(const struct screen *s, const char *label, const char *style)
{
    size_t columns = label ? jt_text_columns(label) : 0, end = columns < INDENT ? INDENT : columns + 1;
    paint(s, style, label ? label : "", label ? strlen(label) : 0);
    jt_buffer_printf(s->out, "%*s", (int)(end - columns), "");
    return end;
}

/* How many bytes go on a line: up to a space, if there is one. */
static size_t line_length(const char *text, size_t room)
{
    size_t fitting = jt_text_fitting(text, room), space = fitting;
    while (text[fitting] && space && text[space] != ' ')
        space--;
    return space ? space : fitting;
}

/* Goes on from a column, and ends the line. */
static void flow(const struct screen *s, size_t column, const char *text, const char *style)
{
    do {
        size_t length = line_length(text, column < WIDTH ? WIDTH - column : 0);
        paint(s, style, text, length);
        text += length + strspn(text + length, " ");
        jt_buffer_printf(s->out, "\n%*s", *text ? INDENT : 0, "");
        column = INDENT;
    } while (*text);
}

static void row(const struct screen *s, const char *label, const char *text, const char *style)
{
    if (text)
        flow(s, put_label(s, label, "1"), text, style);
}

/* A line to paste is never broken or indented, because a scheduler reads a directive only at the start of a line.
 */
static void put_code(const struct screen *s, const char *code)
{
    if (!code)
        return;
    paint(s, "1", code, strlen(code));
    jt_buffer_puts(s->out, "\n");
}

static void add_lead(const struct screen *s, const struct jt_block *block)
{
    row(s, block->label, block->text, block->tone ? colours[block->tone] : NULL);
    put_code(s, block->code);
}

static size_t put_bar(const struct screen *s, const struct jt_block *block)
{
    static const char *const marks[2][2] = { { ".", "#" }, { "░", "█" } };
    int size = s->rich ? RICH_BAR : PLAIN_BAR;
    if (s->rich)
        jt_buffer_printf(s->out, "\033[%sm", colours[block->tone]);
    else
        jt_buffer_puts(s->out, "[");
    for (int i = 0; i < size; i++) {
        bool full = i + 0.5 <= block->share * size;
        jt_buffer_puts(s->out, marks[s->rich][full]);
    }
    jt_buffer_printf(s->out, "%s %6s", s->rich ? "\033[0m" : "]", block->value);
    return (size_t)size + (s->rich ? 7 : 9);
}

/* Each mark is the highest of the values that it stands for, and a gap is blank. */
static size_t put_sparks(const struct screen *s, const struct jt_block *block)
{
    static const char *const marks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
    jt_buffer_puts(s->out, "  ");
    for (size_t i = 0; i < SPARKS; i++) {
        size_t at = i * block->trend_count / SPARKS;
        double level = block->trend[at];
        while (++at < (i + 1) * block->trend_count / SPARKS)
            level = fmax(level, block->trend[at]);
        jt_buffer_puts(s->out, isnan(level) ? " " : marks[(int)fmin(level * 8, 7)]);
    }
    return SPARKS + 2;
}

static void add_figure(const struct screen *s, const struct jt_block *block)
{
    size_t column = put_label(s, block->label, "1");
    if (isnan(block->share)) {
        g_autofree char *text = jt_format("%s%s%s", block->value ? block->value : "",
                                          block->value && block->text ? " " : "", block->text ? block->text : "");
        flow(s, column, text, NULL);
        return;
    }
    column += put_bar(s, block);
    if (s->rich && block->trend_count)
        column += put_sparks(s, block);
    jt_buffer_puts(s->out, block->text ? "  " : "");
    flow(s, column + 2, block->text ? block->text : "", NULL);
}

static void add_finding(const struct screen *s, const struct jt_block *block)
{
    g_autofree char *text = jt_format("%s: %s", block->value, block->text);
    flow(s, put_label(s, block->label, colours[block->tone]), text, NULL);
    row(s, NULL, block->advice, NULL);
    put_code(s, block->code);
    row(s, NULL, block->link, NULL);
}

static void start_paragraph(const struct screen *s)
{
    if (s->out->size > s->start && !jt_text_ends_with(s->out->data + s->start, "\n\n"))
        jt_buffer_puts(s->out, "\n");
}

/* No cell is cut to fit the screen, so that a figure is never lost. */
static void add_table(const struct screen *s, const struct jt_block *block)
{
    const struct jt_page_table *table = &block->table;
    size_t count = table->rows * table->columns;
    g_autofree size_t *widths = jt_alloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], jt_text_columns(table->cells[i]));
    start_paragraph(s);
    if (block->label)
        jt_buffer_printf(s->out, "%s\n", block->label);
    for (size_t i = 0; i < count; i++) {
        size_t c = i % table->columns;
        g_autofree char *heading = i == c ? g_ascii_strup(table->cells[i], -1) : NULL;
        const char *cell = heading ? heading : table->cells[i];
        int padding = (int)(widths[c] - jt_text_columns(cell));
        bool is_last = c + 1 == table->columns;
        if (table->right[c])
            jt_buffer_printf(s->out, "%*s%s", padding, "", cell);
        else
            jt_buffer_printf(s->out, "%s%*s", cell, is_last ? 0 : padding, "");
        jt_buffer_puts(s->out, is_last ? "\n" : "  ");
    }
}

/* A heading is left out where a table with its own label follows, or a chart, which text does not have. */
static void add_heading(const struct screen *s, const struct jt_block *block, const struct jt_block *end)
{
    if (!block->text)
        jt_buffer_puts(s->out, "\n");
    else if (block + 1 < end && block[1].kind != JT_BLOCK_CHART && block[1].kind != JT_BLOCK_TABLE) {
        start_paragraph(s);
        jt_buffer_printf(s->out, "%s\n", block->text);
    }
}

void jt_page_write_text(const struct jt_page *page, bool rich, struct jt_buffer *out)
{
    const struct screen s = { out, out->size, rich };
    const struct jt_block *end = page->blocks + page->count;
    if (page->title)
        jt_buffer_printf(out, "%s\n", page->title);
    if (page->subtitle)
        jt_buffer_printf(out, "%s\n\n", page->subtitle);
    for (const struct jt_block *block = page->blocks; block < end; block++)
        switch (block->kind) {
        case JT_BLOCK_LEAD:
            add_lead(&s, block);
            break;
        case JT_BLOCK_HEADING:
            add_heading(&s, block, end);
            break;
        case JT_BLOCK_FIGURE:
            add_figure(&s, block);
            break;
        case JT_BLOCK_FINDING:
            add_finding(&s, block);
            break;
        case JT_BLOCK_FACT:
        case JT_BLOCK_NOTE:
            row(&s, block->label, block->text, NULL);
            put_code(&s, block->code);
            break;
        case JT_BLOCK_PARAGRAPH:
            start_paragraph(&s);
            jt_buffer_printf(out, "%s\n", block->text);
            break;
        case JT_BLOCK_TABLE:
            add_table(&s, block);
            break;
        default:
            break;
        }
}
