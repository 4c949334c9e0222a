/* A page as HTML. */
#include <glib.h>
#include <math.h>

#include "lib/base/text.h"
#include "reports/render/chart.h"
#include "reports/render/writers.h"

enum { OPEN_ROWS_MAX = 17 };

/* An element of class iN has ink N as --ink. */
static const char style[] =
    ":root{color-scheme:light dark;font:15px/1.45 system-ui,sans-serif;color:var(--c0);background:var(--c4);"
    "--faint:var(--c1);--rule:var(--c2);--panel:var(--c3)}"
    "body{max-width:62rem;margin:0 auto;padding:1.2rem 1rem 2rem;overflow-wrap:anywhere}"
    "h1{font-size:1.55rem;line-height:1.2;margin:.3rem 0 .2rem}h2{font-size:1.12rem;margin:1.8rem 0 .7rem}"
    "p{margin:.3rem 0}a{color:var(--c5)}.faint,dt,th{color:var(--faint)}.note{font-size:.88rem}"
    "dl{display:grid;grid-template-columns:5rem 1fr;gap:.25rem .8rem;margin:.8rem 0}dd{margin:0}"
    ".lead,.finding,.figure{background:var(--panel);border-radius:6px;padding:.7rem .9rem;break-inside:avoid}"
    ".lead,.finding{border-left:5px solid var(--ink)}.lead{font-size:1.05rem;margin:1rem 0}"
    ".lead dd:first-of-type{font-weight:600;color:var(--ink)}"
    ".finding{margin:.6rem 0}.finding b{color:var(--ink)}"
    "pre{margin:.4rem 0 0;overflow-x:auto}.finding pre{background:var(--c4);border:1px solid var(--rule);"
    "border-radius:4px;padding:.35rem .6rem;white-space:pre-wrap;user-select:all}"
    ".figures{display:grid;grid-template-columns:repeat(auto-fit,minmax(8.6rem,1fr));gap:.6rem;margin:.8rem 0}"
    ".figure p{margin:0;font-size:.85rem}.figure b{display:block;font-size:1.4rem;line-height:1.3}"
    ".meter{display:block;width:100%;height:6px;margin:.2rem 0 .35rem;border-radius:3px;background:var(--rule)}"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(22rem,100%),1fr));gap:1.2rem "
    "2rem;margin-bottom:1rem}"
    "figure{margin:0;break-inside:avoid}figcaption{font-weight:600}figure p{font-size:.82rem}"
    "figure svg{display:block;width:100%;max-width:34rem;font-size:12px}"
    "svg *{fill:var(--ink)}.line,.thin,.dashed{fill:none;stroke:var(--ink);stroke-linejoin:round}"
    ".line{stroke-width:1.6}.thin{stroke-width:.8}.dashed{stroke-dasharray:4 3}.wash{opacity:.25}"
    ".box{shape-rendering:crispEdges}"
    "details{margin:.8rem 0}summary{font-weight:600;cursor:pointer}.scroll{overflow-x:auto}"
    "table{border-collapse:collapse;min-width:100%;font-size:.88rem;white-space:nowrap;"
    "font-variant-numeric:tabular-nums}"
    "th,td{padding:.3rem .6rem;text-align:left;border-bottom:1px solid var(--rule)}th{font-size:.8rem}"
    ".n{text-align:right}"
    "@media(max-width:30rem){dl{grid-template-columns:4.6rem 1fr}.lead{font-size:1rem}}";

void jt_html_add_style(struct jt_buffer *out)
{
    jt_buffer_puts(out, ":root{");
    for (int ink = 0; ink < JT_INK_COUNT; ink++)
        jt_buffer_printf(out, "--c%d:#%06x;", ink, jt_palette[ink].light);
    jt_buffer_puts(out, "}@media screen and (prefers-color-scheme:dark){:root{");
    for (int ink = 0; ink < JT_INK_COUNT; ink++)
        jt_buffer_printf(out, "--c%d:#%06x;", ink, jt_palette[ink].dark);
    jt_buffer_puts(out, "}}");
    for (int ink = 0; ink < JT_INK_COUNT; ink++)
        jt_buffer_printf(out, ".i%d{--ink:var(--c%d)}", ink, ink);
    jt_buffer_puts(out, style);
}

void jt_html_add_text(const char *text, struct jt_buffer *out)
{
    g_autofree char *escaped = g_markup_escape_text(text ? text : "", -1);
    jt_buffer_puts(out, escaped);
}

void jt_html_add_element(struct jt_buffer *out, const char *open, const char *text, const char *close)
{
    if (!text)
        return;
    jt_buffer_puts(out, open);
    jt_html_add_text(text, out);
    jt_buffer_puts(out, close);
}

void jt_html_add_links(const struct jt_block *block, struct jt_buffer *out)
{
    if (!block->link_count)
        return;
    jt_buffer_puts(out, "<p class=\"links\">");
    jt_html_add_element(out, "<span class=\"faint\">", block->label, "</span> ");
    for (const struct jt_link *link = block->links; link < block->links + block->link_count; link++) {
        jt_html_add_element(out, "<a href=\"", link->target, link->current ? "\" aria-current=\"page\">" : "\">");
        jt_html_add_element(out, "", link->text, "</a> ");
    }
    jt_buffer_puts(out, "</p>");
}

/* A value that is none of the choices is offered too, or sending the form again would drop it. */
static void add_choices(const struct jt_control *field, struct jt_buffer *out)
{
    bool found = false;
    jt_html_add_element(out, "<select name=\"", field->name, "\"><option value=\"\">any</option>");
    for (const char *const *choice = field->choices; *choice; choice++) {
        bool chosen = jt_text_equal(*choice, field->value);
        jt_html_add_element(out, chosen ? "<option selected>" : "<option>", *choice, "</option>");
        found |= chosen;
    }
    jt_html_add_element(out, "<option selected>", found ? NULL : field->value, "</option>");
    jt_buffer_puts(out, "</select>");
}

static void add_field(const struct jt_control *field, struct jt_buffer *out)
{
    static const char *const types[] = { "text", "search", "password", "date", "hidden" };
    bool wide = field->kind == JT_CONTROL_SEARCH || field->kind == JT_CONTROL_SECRET;
    jt_html_add_element(out, wide ? "<label class=\"wide\"><span>" : "<label><span>", field->label, "</span>");
    if (field->choices) {
        add_choices(field, out);
    } else {
        jt_buffer_printf(out, "<input type=\"%s\"", types[field->kind]);
        jt_html_add_element(out, " name=\"", field->name, "\"");
        jt_html_add_element(out, " value=\"", field->value, "\"");
        jt_html_add_element(out, " placeholder=\"", field->example, "\"");
        jt_buffer_puts(out, field->kind == JT_CONTROL_SECRET ? " required>" : ">");
    }
    jt_buffer_puts(out, field->label ? "</label>" : "");
}

static void add_fields(const struct jt_block *block, bool folded, const char *button, struct jt_buffer *out)
{
    jt_buffer_puts(out, "<div class=\"fields\">");
    for (size_t i = 0; i < block->field_count; i++)
        if ((block->fields[i].fold != NULL) == folded)
            add_field(&block->fields[i], out);
    jt_html_add_element(out, "<button>", button, "</button>");
    jt_buffer_puts(out, "</div>");
}

static void add_form(const struct jt_block *block, struct jt_buffer *out)
{
    const char *fold = NULL;
    bool posts = false, open = false, shows = false;
    for (const struct jt_control *field = block->fields; field < block->fields + block->field_count; field++) {
        posts |= field->kind == JT_CONTROL_SECRET;
        fold = field->fold ? field->fold : fold;
        shows |= !field->fold && field->kind != JT_CONTROL_HIDDEN;
        open |= field->fold && field->value;
    }
    jt_html_add_element(out, posts ? "<form method=\"post\" action=\"" : "<form action=\"", block->link, "\">");
    add_fields(block, false, shows ? block->label : NULL, out);
    if (fold) {
        jt_html_add_element(out, open ? "<details open><summary>" : "<details><summary>", fold, "</summary>");
        add_fields(block, true, shows ? NULL : block->label, out);
        jt_buffer_puts(out, "</details>");
    }
    jt_buffer_puts(out, "</form>");
}

static void add_pair(const struct jt_block *block, struct jt_buffer *out)
{
    jt_html_add_element(out, "<dt>", block->label ? block->label : "", "</dt>");
    jt_html_add_element(out, "<dd>", block->text, "</dd>");
}

static void add_heading(const struct jt_block *block, struct jt_buffer *out)
{
    jt_html_add_element(out, "<h2>", block->text, "</h2>");
}

static void add_note(const struct jt_block *block, struct jt_buffer *out)
{
    jt_html_add_element(out, "<p class=\"note faint\">", block->text, "</p>");
}

static void add_paragraph(const struct jt_block *block, struct jt_buffer *out)
{
    jt_html_add_element(out, "<p>", block->text, "</p>");
}

static void add_figure(const struct jt_block *block, struct jt_buffer *out)
{
    jt_buffer_printf(out, "<div class=\"figure i%d\">", JT_INK_TONE + block->tone);
    jt_html_add_element(out, "<p class=\"faint\">", block->label, "</p>");
    jt_html_add_element(out, "<b>", block->value, "</b>");
    if (!isnan(block->share))
        jt_buffer_printf(out,
                         "<svg class=\"meter\" aria-hidden=\"true\"><rect width=\"%.1f%%\" height=\"6\"/></svg>",
                         100 * block->share);
    jt_html_add_element(out, "<p class=\"faint\">", block->text, "</p>");
    jt_buffer_puts(out, "</div>");
}

static void add_finding(const struct jt_block *block, struct jt_buffer *out)
{
    jt_buffer_printf(out, "<div class=\"finding i%d\"><p>", JT_INK_TONE + block->tone);
    jt_html_add_element(out, "<b>", block->label, "</b> ");
    jt_html_add_element(out, "<span class=\"faint\">", block->value, "</span>");
    jt_buffer_puts(out, "</p>");
    jt_html_add_element(out, "<p>", block->text, "</p>");
    jt_html_add_element(out, "<p>", block->advice, "</p>");
    jt_html_add_element(out, "<pre>", block->code, "</pre>");
    if (block->link && (jt_text_after(block->link, "https://") || jt_text_after(block->link, "http://"))) {
        jt_html_add_element(out, "<p><a rel=\"noreferrer\" href=\"", block->link, "\">");
        jt_html_add_element(out, "", block->link, "</a></p>");
    } else {
        jt_html_add_element(out, "<p>", block->link, "</p>");
    }
    jt_html_add_links(&(struct jt_block){ .links = block->links, .link_count = block->link_count }, out);
    jt_buffer_puts(out, "</div>");
}

static void add_cell(const struct jt_page_table *table, size_t row, size_t column, struct jt_buffer *out)
{
    size_t at = row * table->columns + column;
    jt_buffer_puts(out, row ? "<td" : "<th");
    jt_buffer_puts(out, table->right[column] ? " class=\"n\"" : "");
    jt_html_add_element(out, " aria-sort=\"", row ? NULL : table->orders[column], "\"");
    jt_buffer_puts(out, ">");
    jt_html_add_element(out, "<a href=\"", table->links[at], "\">");
    if (table->tones[at])
        jt_buffer_printf(out, "<mark class=\"i%d\">", JT_INK_TONE + table->tones[at]);
    jt_html_add_text(table->cells[at], out);
    jt_buffer_printf(out, "%s%s</t%c>", table->tones[at] ? "</mark>" : "", table->links[at] ? "</a>" : "",
                     row ? 'd' : 'h');
}

static void add_table(const struct jt_block *block, struct jt_buffer *out)
{
    const struct jt_page_table *table = &block->table;
    jt_html_add_element(out, table->rows <= OPEN_ROWS_MAX ? "<details open><summary>" : "<details><summary>",
                        block->label, "</summary>");
    jt_buffer_puts(out, "<div class=\"scroll\"><table>");
    for (size_t r = 0; r < table->rows; r++) {
        jt_buffer_puts(out, "<tr>");
        for (size_t c = 0; c < table->columns; c++)
            add_cell(table, r, c, out);
        jt_buffer_puts(out, "</tr>\n");
    }
    jt_buffer_puts(out, block->label ? "</table></div></details>" : "</table></div>");
}

static void add_figure_of(const struct jt_block *block, bool readings, struct jt_buffer *out)
{
    jt_buffer_puts(out, "<figure>");
    jt_html_add_element(out, "<figcaption>", block->label, "</figcaption>");
    jt_svg_add_chart(&block->chart, block->label, readings, out);
    jt_html_add_element(out, "<p class=\"faint\">", block->text, "</p>");
    jt_buffer_puts(out, "</figure>");
}

static void add_chart(const struct jt_block *block, struct jt_buffer *out)
{
    add_figure_of(block, false, out);
}

static const struct kind {
    void (*add)(const struct jt_block *block, struct jt_buffer *out);
    const char *tag, *class; /* round a group */
} kinds[] = {
    [JT_BLOCK_LEAD] = { add_pair, "dl", "lead" },
    [JT_BLOCK_HEADING] = { add_heading },
    [JT_BLOCK_FACT] = { add_pair, "dl", "facts" },
    [JT_BLOCK_FIGURE] = { add_figure, "div", "figures" },
    [JT_BLOCK_FINDING] = { add_finding },
    [JT_BLOCK_NOTE] = { add_note },
    [JT_BLOCK_PARAGRAPH] = { add_paragraph },
    [JT_BLOCK_TABLE] = { add_table },
    [JT_BLOCK_CHART] = { add_chart, "div", "charts" },
    [JT_BLOCK_LINKS] = { jt_html_add_links, "div", "bar" },
    [JT_BLOCK_FORM] = { add_form },
};

void jt_html_add_page(const struct jt_page *page, struct jt_buffer *out)
{
    jt_html_add_element(out, "<h1>", page->title, "</h1>\n");
    jt_html_add_element(out, "<p class=\"faint\">", page->subtitle, "</p>\n");
    for (size_t i = 0; i < page->count;) {
        const struct kind *kind = &kinds[page->blocks[i].kind];
        if (kind->tag)
            jt_buffer_printf(out, "<%s class=\"%s i%d\">", kind->tag, kind->class,
                             JT_INK_TONE + page->blocks[i].tone);
        for (size_t end = i + jt_page_group(page, i); i < end; i++) {
            if (page->link_for && page->blocks[i].kind == JT_BLOCK_CHART)
                add_figure_of(&page->blocks[i], true, out);
            else
                kind->add(&page->blocks[i], out);
            jt_buffer_puts(out, "\n");
        }
        if (kind->tag)
            jt_buffer_printf(out, "</%s>\n", kind->tag);
    }
}

void jt_html_add_head(const char *title, const char *sheet, struct jt_buffer *out)
{
    jt_buffer_puts(out,
                   "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                   "<meta name=\"viewport\" content=\"width=device-width\"><link rel=\"icon\" href=\"data:,\">");
    jt_html_add_element(out, "<title>", title, " - jobtally</title>");
    jt_buffer_printf(out, "<style>%s</style>", sheet);
}

void jt_page_write_html(const struct jt_page *page, struct jt_buffer *out)
{
    struct jt_buffer sheet = { 0 };
    jt_html_add_style(&sheet);
    jt_html_add_head(page->title, sheet.data, out);
    jt_buffer_free(&sheet);
    jt_buffer_puts(out, "</head>\n<body><main>");
    jt_html_add_page(page, out);
    jt_buffer_puts(out, "</main></body></html>\n");
}
