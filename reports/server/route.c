#include "reports/server/route.h"

#include <string.h>

#include "lib/base/memory.h"

/* The question's parameters that are not in the route's path. They are never freed. */
static const struct jt_option *options_of(const struct jt_route *route)
{
    struct jt_option *options = jt_question_options(route->question), *kept = options;
    for (const struct jt_option *option = options; option->name; option++) {
        g_autofree char *placeholder = jt_format("{%s}", option->name);
        if (!strstr(route->path, placeholder))
            *kept++ = *option;
    }
    *kept = (struct jt_option){ 0 };
    return options;
}

static void *make_table(void *unused)
{
    (void)unused;
    const struct jt_route *const lists[] = { jt_health_routes, jt_auth_routes };
    GArray *routes = g_array_new(TRUE, TRUE, sizeof(struct jt_route)); /* it ends with a zeroed one */
    jt_api_add_routes(routes);
    for (size_t i = 0; i < JT_COUNT(lists); i++)
        for (const struct jt_route *route = lists[i]; route->path; route++)
            g_array_append_val(routes, *route);
    jt_web_add_routes(routes);
    for (struct jt_route *route = (struct jt_route *)routes->data; route->path; route++)
        if (route->question)
            route->options = options_of(route);
    return g_array_free(routes, FALSE);
}

const struct jt_route *jt_routes(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_table, NULL);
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
        pattern++;
        size_t name = strcspn(pattern, "}");
        /* The name of a user or an account may hold a slash, so at the end of a path it takes all that is left. */
        bool takes_rest = jt_text_equal(pattern, "user}") || jt_text_equal(pattern, "account}");
        size_t length = takes_rest ? strlen(path) : strcspn(path, "/");
        if ((!length && !takes_rest) || !g_utf8_validate_len(path, length, NULL))
            return false;
        if (parameters)
            json_object_setn_new(parameters, pattern, name, json_stringn(path, length));
        pattern += name + 1;
        path += length;
    }
    return !*path;
}

json_t *jt_routes_document(void)
{
    static const char *const access[] = {
        [JT_FOR_ADMINS] = "admins", [JT_FOR_ANY_IDENTITY] = "any identity", [JT_FOR_ANYONE] = "anyone"
    };
    json_t *routes = json_array();
    for (const struct jt_route *route = jt_routes(); route->path; route++) {
        json_t *formats = jt_format_names(route->formats), *parameters = json_array();
        for (const struct jt_option *option = route->options; option && option->name; option++)
            json_array_append_new(parameters, json_string(option->name));
        json_array_append_new(routes,
                              json_pack("{ss ss ss sb so so}", "method", route->method ? route->method : "GET",
                                        "path", route->path, "access", access[route->access], "browser",
                                        route->browser, "formats", formats, "parameters", parameters));
    }
    return routes;
}
