#include "reports/render/page.h"

#include <glib.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "reports/render/values.h"

enum { CELL_COLUMNS = 32 };

static void *own(struct jt_page *page, void *block)
{
    return *JT_PUSH(page->owned, page->owned_count) = block;
}

void *jt_page_alloc(struct jt_page *page, size_t count, size_t size)
{
    return own(page, jt_alloc(count, size));
}

const char *jt_page_say(struct jt_page *page, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    char *raw = g_strdup_vprintf(fmt, args), *safe = jt_text_printable(raw);
    va_end(args);
    g_free(raw);
    return own(page, safe);
}

struct jt_block *jt_page_add(struct jt_page *page, enum jt_block_kind kind, const char *label, const char *text)
{
    struct jt_block *block = JT_PUSH(page->blocks, page->count);
    *block = (struct jt_block){ .kind = kind, .label = label, .text = text, .share = NAN };
    return block;
}

double *jt_page_values(struct jt_page *page, const json_t *array, size_t count)
{
    double *values = jt_page_alloc(page, count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(array, i);
        values[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    return values;
}

static bool any_known(const json_t *rows, size_t count, const char *path)
{
    for (size_t r = 0; r < count; r++) {
        const json_t *value = jt_json_at(json_array_get(rows, r), path);
        if (value && !json_is_null(value))
            return true;
    }
    return false;
}

void jt_page_add_table(struct jt_page *page, const char *label, const struct jt_list_column *headings,
                       const json_t *rows)
{
    size_t all = json_array_size(rows), shown = MIN(all, JT_TABLE_ROWS_MAX), c = 0;
    struct jt_page_table table = { .rows = shown + 1 };
    for (const struct jt_list_column *h = headings; h->title; h++)
        table.columns += any_known(rows, shown, h->path);
    if (!table.columns)
        return;
    table.cells = jt_page_alloc(page, table.columns * table.rows, sizeof *table.cells);
    table.right = jt_page_alloc(page, table.columns, sizeof *table.right);
    table.links = jt_page_alloc(page, table.columns * table.rows, sizeof *table.links);
    table.tones = jt_page_alloc(page, table.columns * table.rows, sizeof *table.tones);
    table.orders = jt_page_alloc(page, table.columns, sizeof *table.orders);
    for (const struct jt_list_column *h = headings; h->title; h++) {
        if (!any_known(rows, shown, h->path))
            continue;
        table.cells[c] = h->title;
        table.right[c] = h->kind >= JT_CELL_NUMBER;
        for (size_t r = 0; r < shown; r++)
            table.cells[(r + 1) * table.columns + c] =
                jt_page_clip(page, own(page, jt_cell(json_array_get(rows, r), h->path, h->kind)), CELL_COLUMNS);
        for (size_t r = 0; page->link_for && r < shown; r++)
            table.links[(r + 1) * table.columns + c] = page->link_for(page, json_array_get(rows, r), h->path);
        c++;
    }
    jt_page_add(page, JT_BLOCK_TABLE, label, NULL)->table = table;
    if (shown < all)
        jt_page_add(page, JT_BLOCK_NOTE, NULL,
                    jt_page_say(page, "These are the first %zu of %zu; %s lists them all.", shown, all,
                                page->link_for ? "the API" : "--format json"));
}

/* A copy with room for one more. A block has only a handful. */
static void *grown(struct jt_page *page, const void *items, size_t count, size_t size)
{
    void *copy = jt_page_alloc(page, count + 1, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void jt_page_add_link(struct jt_page *page, struct jt_block *block, struct jt_link link)
{
    if (!link.target)
        return;
    block->links = grown(page, block->links, block->link_count, sizeof link);
    block->links[block->link_count++] = link;
}

void jt_page_add_field(struct jt_page *page, struct jt_block *block, struct jt_control field)
{
    block->fields = grown(page, block->fields, block->field_count, sizeof field);
    block->fields[block->field_count++] = field;
}

size_t jt_page_group(const struct jt_page *page, size_t first)
{
    size_t end = first;
    while (end < page->count && page->blocks[end].kind == page->blocks[first].kind)
        end++;
    return end - first;
}

void jt_page_free(struct jt_page *page)
{
    for (size_t i = 0; i < page->owned_count; i++)
        free(page->owned[i]);
    free(page->owned);
    free(page->blocks);
    *page = (struct jt_page){ 0 };
}

static size_t columns_of(const char *character)
{
    gunichar code = g_utf8_get_char(character);
    return g_unichar_iszerowidth(code) ? 0 : g_unichar_iswide(code) ? 2 : 1;
}

size_t jt_text_columns(const char *text)
{
    size_t columns = 0;
    for (; *text; text = g_utf8_next_char(text))
        columns += columns_of(text);
    return columns;
}

size_t jt_text_fitting(const char *text, size_t columns)
{
    const char *end = text;
    for (; *end && columns_of(end) <= columns; end = g_utf8_next_char(end))
        columns -= columns_of(end);
    return (size_t)(end - text);
}

const char *jt_page_clip(struct jt_page *page, const char *text, size_t columns)
{
    text = jt_page_say(page, "%s", text);
    if (jt_text_columns(text) <= columns)
        return text;
    return jt_page_say(page, "%.*s...", (int)jt_text_fitting(text, columns - 3), text);
}
