/* Every address on a page is made here, so that it lies under the base path and holds names only as data. */
#include <string.h>

#include "reports/render/values.h"
#include "reports/server/web/view.h"

static void add_escaped(struct jt_buffer *url, const char *before, const char *text)
{
    char *escaped = g_uri_escape_string(text, ":,", FALSE);
    jt_buffer_printf(url, "%s%s", before, escaped);
    g_free(escaped);
}

/* Takes over parameters. Those that the path names go into it. */
static const char *link_to(struct jt_view *view, const char *path, json_t *parameters, const char *const *pairs)
{
    struct jt_buffer url = { 0 };
    const char *name, *mark = "?";
    json_t *value;
    for (; pairs && pairs[0]; pairs += 2)
        if (pairs[1])
            json_object_set_new(parameters, pairs[0], json_string(pairs[1]));
        else
            json_object_del(parameters, pairs[0]);
    jt_buffer_puts(&url, view->call->base);
    for (; (name = strchr(path, '{')); path = strchr(name, '}') + 1) {
        size_t length = strcspn(name + 1, "}");
        jt_buffer_add(&url, path, (size_t)(name - path));
        add_escaped(&url, "", json_string_value(json_object_getn(parameters, name + 1, length)));
        json_object_deln(parameters, name + 1, length);
    }
    jt_buffer_puts(&url, path);
    json_object_foreach (parameters, name, value) {
        add_escaped(&url, mark, name);
        add_escaped(&url, "=", json_string_value(value));
        mark = "&";
    }
    const char *record = jt_page_say(&view->page, "%s", url.data);
    jt_buffer_free(&url);
    json_decref(parameters);
    return record;
}

const char *jt_view_link(struct jt_view *view, const char *path, const char *const *pairs)
{
    return link_to(view, path, json_object(), pairs);
}

const char *jt_view_link_again(struct jt_view *view, const char *path, const char *const *pairs)
{
    json_t *parameters = json_copy(view->call->parameters);
    json_object_del(parameters, "cursor");
    return link_to(view, path ? path : view->call->route->path, parameters, pairs);
}

/* The start and the owner keep the link on this job when its id is used again. */
const char *jt_view_job_link(struct jt_view *view, const json_t *row)
{
    const char *cluster = jt_text_at(row, "cluster"), *id = jt_text_at(row, "job_id");
    if (!cluster || !id)
        return NULL;
    return jt_view_link(
        view, "/jobs/{cluster}/{id}",
        JT_WITH("cluster", cluster, "id", id, "at", jt_text_at(row, "start"), "user", jt_text_at(row, "user")));
}

const char *jt_view_link_for(struct jt_page *page, const json_t *row, const char *path)
{
    struct jt_view *view = (struct jt_view *)page;
    const json_t *asked = view->call->parameters;
    bool user = strcmp(path, "user") == 0;
    if (strcmp(path, "job_id") == 0)
        return jt_view_job_link(view, row);
    if (!jt_text_at(row, path) || (!user && strcmp(path, "account") != 0))
        return NULL;
    return jt_view_link(view, user ? "/user" : "/account",
                        JT_WITH(path, jt_text_at(row, path), "period", jt_text_at(asked, "period"), "from",
                                jt_text_at(asked, "from"), "to", jt_text_at(asked, "to")));
}
