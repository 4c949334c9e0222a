/* A page as text, with the title and the tables that a job's brief does without. */
#include "reports/questions/summary/parts.h"
#include "reports/render/writers.h"

static size_t width_of(const struct jt_page_table *table, size_t column)
{
    size_t width = 0;
    for (size_t r = 0; r < table->rows; r++)
        width = MAX(width, jt_text_columns(table->cells[r * table->columns + column]));
    return width;
}

static void add_table(const char *label, const struct jt_page_table *table, struct jt_buffer *out)
{
    jt_buffer_printf(out, "\n%s\n", label);
    for (size_t i = 0; i < table->rows * table->columns; i++) {
        size_t c = i % table->columns;
        int pad = (int)(width_of(table, c) - jt_text_columns(table->cells[i]));
        bool last = c + 1 == table->columns;
        jt_buffer_printf(out, "%*s%s%*s%s", table->right[c] ? pad : 0, "", table->cells[i],
                         table->right[c] || last ? 0 : pad, "", last ? "\n" : "  ");
    }
}

char *jt_summary_text(void (*build)(struct jt_page *, const json_t *), const json_t *document)
{
    struct jt_page page = { 0 };
    struct jt_buffer out = { 0 };
    build(&page, document);
    jt_buffer_printf(&out, "%s\n%s\n\n", page.title, page.subtitle);
    for (struct jt_block *block = page.blocks, *end = block + page.count; block < end; block++)
        if (block->kind == JT_BLOCK_TABLE)
            add_table(block->label, &block->table, &out);
        else if (block->kind != JT_BLOCK_HEADING)
            jt_page_write_text(&(struct jt_page){ .blocks = block, .count = 1 }, false, &out);
        else if (block + 1 < end && block[1].kind != JT_BLOCK_CHART && block[1].kind != JT_BLOCK_TABLE)
            jt_buffer_printf(&out, "\n%s\n", block->text);
    jt_page_free(&page);
    return jt_buffer_take(&out);
}
