#include "reports/server/route.h"

#include <string.h>

#include "lib/base/memory.h"

static const struct jt_route *const lists[] = { jt_api_routes, jt_health_routes, jt_auth_routes, jt_web_routes };

const struct jt_form_info jt_forms[] = {
    { JT_AS_JSON, "json", "application/json" },
    { JT_AS_HTML, "html", "text/html; charset=utf-8" },
    { JT_AS_JSONL, "jsonl", "application/jsonl" },
    { JT_AS_CSV, "csv", "text/csv; charset=utf-8" },
    { JT_AS_PDF, "pdf", "application/pdf" },
    { JT_AS_TEXT, "text", "text/plain; charset=utf-8" },
    { JT_AS_XDMOD, "xdmod", "text/plain; charset=utf-8" },
    { JT_AS_JS1, "js1", "text/plain; charset=utf-8" },
    { 0 },
};

const struct jt_route *jt_route_next(const struct jt_route *route)
{
    if (route && route[1].path)
        return route + 1;
    bool passed = !route;
    for (size_t i = 0; i < JT_COUNT(lists); i++)
        for (const struct jt_route *other = lists[i]; other->path; other++) {
            if (passed)
                return other;
            passed = other == route;
        }
    return NULL;
}

bool jt_route_fits(const struct jt_route *route, const char *path, json_t *parameters)
{
    if (parameters && !jt_route_fits(route, path, NULL))
        return false;
    for (const char *pattern = route->path; *pattern;) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t name = strcspn(++pattern, "}"), length = strcspn(path, "/");
        if (!length || !g_utf8_validate_len(path, length, NULL))
            return false;
        if (parameters)
            json_object_setn_new(parameters, pattern, name, json_stringn(path, length));
        pattern += name + 1;
        path += length;
    }
    return !*path;
}

static bool is_in_path(const struct jt_route *route, const char *name)
{
    for (const char *at = route->path; (at = strchr(at, '{'));) {
        const char *rest = jt_text_after(++at, name);
        if (rest && *rest == '}')
            return true;
    }
    return false;
}

const struct jt_option *jt_route_option(const struct jt_route *route, size_t i)
{
    size_t tables = route->query ? JT_COUNT(route->query->options) : 0;
    for (size_t t = 0; t <= tables; t++)
        for (const struct jt_option *option = t < tables ? route->query->options[t] : route->options;
             option && option->name; option++)
            if (!is_in_path(route, option->name) && i-- == 0)
                return option;
    return NULL;
}

json_t *jt_routes_document(void)
{
    static const char *const access[] = {
        [JT_FOR_ADMINS] = "admins", [JT_FOR_ANY_IDENTITY] = "any identity", [JT_FOR_ANYONE] = "anyone"
    };
    json_t *routes = json_array();
    for (const struct jt_route *route = NULL; (route = jt_route_next(route));) {
        json_t *forms = json_array(), *parameters = json_array();
        for (const struct jt_form_info *info = jt_forms; info->form; info++)
            if (route->forms & info->form)
                json_array_append_new(forms, json_string(info->name));
        for (size_t i = 0; jt_route_option(route, i); i++)
            json_array_append_new(parameters, json_string(jt_route_option(route, i)->name));
        json_array_append_new(routes,
                              json_pack("{ss ss ss sb so so}", "method", route->method ? route->method : "GET",
                                        "path", route->path, "access", access[route->access], "browser",
                                        route->browser, "formats", forms, "parameters", parameters));
    }
    return routes;
}
