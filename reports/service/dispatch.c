/* From a request to its route's handler, past the checks that every route gets. */
#include <errno.h>
#include <string.h>

#include "common/log.h"
#include "reports/auth/identify.h"
#include "reports/service/state.h"
#include "reports/tokens.h"
#include "reports/values.h"
#include "reports/web/routes.h"

/* Sets the route and returns 0, or else replies. */
static int find_route(struct jt_call *call, const char *path)
{
    const char *method = call->request->method;
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    struct jt_buffer allowed = { 0 };
    for (const struct jt_route *route = NULL; !call->route && (route = jt_route_next(route));) {
        if (!jt_route_fits(route, path, NULL))
            continue;
        if (route->method ? strcmp(route->method, method) == 0 : reads)
            call->route = route;
        else
            jt_buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "",
                             route->method ? route->method : "GET, HEAD");
    }
    if (call->route) {
        jt_route_fits(call->route, path, call->parameters);
    } else if (allowed.size) {
        jt_http_set(call->reply, "Allow", allowed.data);
        jt_http_problem(call->reply, 405, "this path does not take that method", "");
    } else {
        jt_http_problem(call->reply, 404, "there is nothing at this path",
                        "The API is described at /api/v1/openapi.json.");
    }
    jt_buffer_free(&allowed);
    return call->route ? 0 : -1;
}

/* A proxy may pass the base path on, or take it off. */
static const char *path_of(const struct jt_call *call)
{
    const char *rest = jt_text_after(call->request->path, call->base);
    if (rest && !*rest)
        rest = "/";
    for (const struct jt_route *route = NULL; *call->base && rest && (route = jt_route_next(route));)
        if (jt_route_fits(route, rest, NULL))
            return rest;
    return call->request->path;
}

static bool has_choice(const struct jt_route *route)
{
    return route->forms & (route->forms - 1);
}

/* A misspelt filter must not pass for no filter. */
static int add_parameters(struct jt_call *call, struct jt_error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)call->request->query, name, value) {
        struct jt_nearest nearest = { .typed = name };
        const struct jt_option *option;
        for (size_t i = 0; (option = jt_route_option(call->route, i)); i++)
            jt_nearest_offer(&nearest, option->name);
        if (has_choice(call->route))
            jt_nearest_offer(&nearest, "format");
        if (!jt_text_equal(nearest.best, name)) {
            jt_fail(err, EINVAL, "there is no parameter \"%.60s\" here", name);
            return nearest.best ? jt_hint(err, "Did you mean \"%s\"?", nearest.best) : -1;
        }
        if (json_string_length(value))
            json_object_set(call->parameters, name, value);
        else if (!call->route->browser)
            return jt_fail(err, EINVAL, "the parameter \"%s\" has no value", name);
    }
    return 0;
}

static int choose_form(struct jt_call *call, struct jt_error *err)
{
    const char *name = has_choice(call->route) ? jt_text_at(call->parameters, "format") : NULL;
    struct jt_buffer names = { 0 };
    for (const struct jt_form_info *info = jt_forms; info->form && !call->form; info++)
        if (call->route->forms & info->form) {
            jt_buffer_printf(&names, "%s%s", names.size ? ", " : "", info->name);
            call->form = !name || strcmp(name, info->name) == 0 ? info->form : 0;
        }
    int result = 0;
    if (name && !call->form) {
        jt_fail(err, EINVAL, "this cannot be had in the format \"%.60s\"", name);
        result = jt_hint(err, "Use one of: %s.", names.data);
    } else if (name) {
        json_object_del(call->parameters, "format");
    }
    jt_buffer_free(&names);
    return result;
}

static unsigned status_of(struct jt_error *err)
{
    if (err->errnum == ENOENT)
        *err->hint = '\0'; /* it speaks of flags */
    if (err->errnum == EINVAL || err->errnum == EPERM || err->errnum == ENOENT)
        return err->errnum == EINVAL ? 400 : err->errnum == EPERM ? 403 : 404;
    jt_log_error(err); /* the cause is for the admin, not for whoever asks */
    *err = (struct jt_error){ .text = "the database cannot answer now", .hint = "Try again shortly." };
    return 503;
}

/* Returns 0, or the status to refuse with. */
static unsigned answer(struct jt_call *call, struct jt_viewer *viewer, struct jt_error *err)
{
    const struct jt_route *route = call->route;
    if (route->access != JT_FOR_ANYONE) {
        int known = jt_identify(call, viewer, err);
        if (known <= 0)
            return known ? status_of(err) : 401;
        call->viewer = viewer;
    }
    if (route->access == JT_FOR_ADMINS && !jt_viewer_is_admin(viewer)) {
        jt_fail(err, EPERM, "this is for admins only");
        return 403;
    }
    if (add_parameters(call, err) < 0 || choose_form(call, err) < 0)
        return status_of(err);
    int result = route->handle ? route->handle(call, err)
                               : jt_call_send(call, jt_call_ask(call, route->query, call->parameters, err), err);
    return result < 0 ? status_of(err) : 0;
}

static void refuse(struct jt_call *call, unsigned status, const struct jt_error *err)
{
    jt_http_reply_free(call->reply);
    if (call->route->browser) {
        jt_web_refuse(call, status, err);
        return;
    }
    if (status == 401)
        jt_http_set(call->reply, "WWW-Authenticate", JT_CHALLENGE);
    jt_http_problem(call->reply, status, err->text, err->hint);
}

void jt_service_dispatch(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct jt_service *service = context;
    struct jt_call call = { .request = request,
                            .reply = reply,
                            .settings = service->settings,
                            .base = service->base,
                            .parameters = json_object(),
                            .auth = service->auth,
                            .service = service };
    struct jt_viewer viewer = { 0 };
    struct jt_error err;
    unsigned status = find_route(&call, path_of(&call)) == 0 ? answer(&call, &viewer, &err) : 0;
    if (status)
        refuse(&call, status, &err);
    if (call.db)
        jt_db_pool_give(service->pool, call.db);
    jt_viewer_free(&viewer);
    json_decref(call.parameters);
}
