/* Links and forms as HTML. They need no script. */
#include "lib/base/text.h"
#include "reports/render/writers.h"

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

void jt_html_add_form(const struct jt_block *block, struct jt_buffer *out)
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
