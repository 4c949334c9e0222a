#include "reports/server/web/view.h"

#include <string.h>

#include "lib/base/memory.h"
#include "reports/render/values.h"

/* Of the route and the job's id, with nothing that could end the header. */
static void name_file(struct jt_call *call, const char *ending)
{
    const char *id = jt_text_at(call->parameters, "id"), *path = call->route->path + 1;
    char *name = jt_format("%.*s%s%.60s", (int)strcspn(path, "/"), path, id ? "-" : "", id ? id : "");
    char *header =
        jt_format("attachment; filename=\"jobtally-%s.%s\"",
                  *name ? g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_') : "jobs", ending);
    jt_http_set(call->reply, "Content-Disposition", header);
    free(header);
    free(name);
}

json_t *jt_view_ask(struct jt_call *call, json_t *parameters, struct jt_error *err)
{
    json_t *document = parameters ? jt_call_ask(call, call->route->query, parameters, err) : NULL;
    json_decref(parameters);
    return document;
}

int jt_view_show(struct jt_call *call, json_t *document, jt_view_builder *build, struct jt_error *err)
{
    if (!document)
        return -1;
    if (call->form != JT_AS_HTML)
        name_file(call, call->form == JT_AS_CSV ? "csv" : "pdf");
    if (call->form == JT_AS_CSV)
        return jt_call_send(call, document, err);
    struct jt_view view = { { .link_for = jt_view_link_for }, call };
    int result = build(&view, document, err);
    if (result == 0 && call->form == JT_AS_PDF)
        result = jt_call_send_page(call, &view.page, err);
    else if (result == 0)
        jt_view_send(&view, 200);
    jt_page_free(&view.page);
    json_decref(document);
    return result;
}

void jt_view_move_up(struct jt_view *view, size_t from, size_t place)
{
    struct jt_block *blocks = view->page.blocks;
    for (; from < view->page.count; from++, place++) {
        struct jt_block moved = blocks[from];
        memmove(blocks + place + 1, blocks + place, (from - place) * sizeof moved);
        blocks[place] = moved;
    }
}

void jt_view_add_empty(struct jt_view *view, const char *what, const char *advice)
{
    jt_page_add(&view->page, JT_BLOCK_FINDING, what, advice);
}

void jt_view_add_downloads(struct jt_view *view)
{
    struct jt_block *links = jt_page_add(&view->page, JT_BLOCK_LINKS, "Download", NULL);
    const char *cursor = jt_text_at(view->call->parameters, "cursor");
    const char *pdf = jt_view_link_again(view, NULL, JT_WITH("cursor", cursor, "format", "pdf"));
    const char *csv = jt_view_link_again(view, NULL, JT_WITH("format", "csv"));
    jt_page_add_link(&view->page, links, (struct jt_link){ "PDF", pdf });
    jt_page_add_link(&view->page, links, (struct jt_link){ "CSV", csv });
}

void jt_view_add_field(struct jt_view *view, struct jt_block *form, struct jt_control field)
{
    const char *value = jt_text_at(view->call->parameters, field.name);
    field.value = value ? jt_page_say(&view->page, "%s", value) : NULL;
    if (value || field.kind != JT_CONTROL_HIDDEN)
        jt_page_add_field(&view->page, form, field);
}

struct jt_block *jt_view_add_form(struct jt_view *view, const char *button, const char *const *kept)
{
    struct jt_block *form = jt_page_add(&view->page, JT_BLOCK_FORM, button, NULL);
    form->link = jt_view_link(view, view->call->route->path, NULL);
    for (; kept && *kept; kept++)
        jt_view_add_field(view, form, (struct jt_control){ JT_CONTROL_HIDDEN, *kept });
    return form;
}
