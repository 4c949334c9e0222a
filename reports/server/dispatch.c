/* From a request to its route's handler, past the checks that every route gets. */
#include <errno.h>
#include <string.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "reports/server/auth/identify.h"
#include "reports/server/auth/lookup_limit.h"
#include "reports/server/call.h"
#include "reports/server/service.h"
#include "reports/server/web/view.h"

/* It is on the heap, because it counts against its caller until the reply has been sent. */
struct exchange {
    struct jt_call call;
    struct jt_viewer viewer;
    char *label; /* of the caller */
};

static const char *listed_origin(const struct jt_service *service, const struct jt_http_request *request)
{
    const char *origin = jt_http_header(request, "Origin");
    return origin && jt_strings_find(&service->origins, origin) ? origin : NULL;
}

/* Credentials are never allowed, so another origin's page can use a token but no cookie. */
void jt_service_before_send(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct jt_service *service = context;
    const char *origin = listed_origin(service, request);
    if (origin) {
        jt_http_set(reply, "Access-Control-Allow-Origin", origin);
        jt_http_set(reply, "Access-Control-Expose-Headers", "ETag, Retry-After, Content-Disposition");
    }
    service->replies[reply->status % JT_STATUS_END]++;
}

static void allow_preflight(struct jt_call *call, const char *methods)
{
    const char *headers = jt_http_header(call->request, "Access-Control-Request-Headers");
    call->reply->status = 204;
    jt_http_set(call->reply, "Access-Control-Allow-Methods", methods);
    if (headers)
        jt_http_set(call->reply, "Access-Control-Allow-Headers", headers);
    jt_http_set(call->reply, "Access-Control-Max-Age", "3600");
}

static bool wants_a_page(const struct jt_http_request *request)
{
    const char *accept = jt_http_header(request, "Accept");
    return accept && strstr(accept, "text/html") && !strstr(request->path, "/api/");
}

/* Sets the route and returns 0, or else replies. */
static int find_route(struct jt_call *call, const char *path)
{
    const char *method = call->request->method;
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    jt_auto(jt_buffer) allowed = { 0 };
    for (const struct jt_route *route = jt_routes(); !call->route && route->path; route++) {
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
    } else if (allowed.size && strcmp(method, "OPTIONS") == 0 && listed_origin(call->service, call->request)) {
        allow_preflight(call, allowed.data);
    } else if (allowed.size) {
        jt_http_set(call->reply, "Allow", allowed.data);
        jt_http_problem(call->reply, 405, "this path does not take that method", "");
    } else if (reads && wants_a_page(call->request)) {
        jt_web_refuse(call, 404, "there is nothing at this address", "");
    } else {
        jt_http_problem(call->reply, 404, "there is nothing at this path",
                        "The API is described at /api/v1/openapi.json.");
    }
    return call->route ? 0 : -1;
}

/* A proxy may pass the base path on, or take it off. */
static const char *path_of(const struct jt_call *call)
{
    const char *rest = jt_text_after(call->request->path, call->base);
    if (rest && !*rest)
        rest = "/";
    for (const struct jt_route *route = jt_routes(); *call->base && rest && route->path; route++)
        if (jt_route_fits(route, rest, NULL))
            return rest;
    return call->request->path;
}

static bool has_choice(const struct jt_route *route)
{
    return route->formats & (route->formats - 1);
}

/* A misspelt filter must not pass for no filter. */
static int add_parameters(struct jt_call *call, struct jt_error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)call->request->query, name, value) {
        struct jt_nearest nearest = { .typed = name };
        for (const struct jt_option *option = call->route->options; option && option->name; option++)
            jt_nearest_offer(&nearest, option->name);
        if (has_choice(call->route))
            jt_nearest_offer(&nearest, "format");
        if (!jt_text_equal(nearest.best, name)) {
            jt_fail(err, EINVAL, "there is no parameter \"%.60s\" here", name);
            return nearest.best ? jt_hint(err, "Did you mean \"%s\"?", nearest.best) : -1;
        }
        if (json_string_length(value) || !call->route->browser)
            json_object_set(call->parameters, name, value);
    }
    json_object_foreach (call->parameters, name, value)
        if (!json_string_length(value) && !jt_call_prefers(call, JT_EMPTY_VALUES))
            return jt_fail(err, EINVAL, "the parameter \"%s\" has no value", name);
    if (call->route->needs && !jt_text_at(call->parameters, call->route->needs))
        return jt_fail(err, EINVAL, "the parameter \"%s\" is needed", call->route->needs);
    return 0;
}

static int choose_format(struct jt_call *call, struct jt_error *err)
{
    const char *name = jt_text_at(call->parameters, "format");
    jt_auto(jt_buffer) names = { 0 };
    for (const struct jt_format_info *info = jt_formats; info->format; info++) {
        if (!(call->route->formats & info->format))
            continue;
        if (!name || strcmp(name, info->name) == 0) {
            call->format = info->format;
            json_object_del(call->parameters, "format");
            return 0;
        }
        jt_buffer_printf(&names, "%s%s", names.size ? ", " : "", info->name);
    }
    if (!name)
        return 0;
    jt_fail(err, EINVAL, "this cannot be had in the format \"%.60s\"", name);
    return jt_hint(err, "Use one of: %s.", names.data);
}

static void log_cause(struct jt_service *service, const struct jt_error *err)
{
    g_mutex_lock(&service->mutex);
    if (!err) {
        jt_complaint_over(&service->outage, "the database answers again");
    } else if (err->errnum == ECONNREFUSED || err->errnum == EBUSY) {
        jt_complain(&service->outage, err);
    } else if (g_get_monotonic_time() >= service->quiet_until_us) { /* so that no caller can fill the log */
        jt_log_error(err);
        service->quiet_until_us = g_get_monotonic_time() + G_USEC_PER_SEC / 10;
    }
    g_mutex_unlock(&service->mutex);
}

/* Leaves in err only what is fit to be shown. */
static unsigned status_of(struct jt_call *call, struct jt_error *err)
{
    int errnum = err->errnum;
    bool from_database = call->db && jt_text_after(err->text, jt_db_label(call->db));
    if (errnum == EINVAL)
        return 400;
    if (errnum == EPERM)
        return 403;
    if (errnum == ENOENT && !from_database)
        return 404;
    if (errnum == EDQUOT)
        return 429;
    jt_wrap(err, "%s", call->route->path);
    log_cause(call->service, err); /* the cause is for the admin, not for whoever asks */
    if (errnum == ERANGE) {
        jt_fail(err, errnum, "a value is out of range");
        return 400;
    }
    if (errnum == ETIMEDOUT) {
        int64_t limit = call->settings->number[JT_SET_QUERY_TIMEOUT] * (call->is_long ? JT_LONG_TASK_FACTOR : 1);
        jt_fail(err, errnum, "the query took longer than the limit of %s", jt_format_duration(limit).text);
        jt_hint(err, "Ask for less, such as a shorter period.");
    } else if (errnum == ENOSPC && !from_database) {
        jt_fail(err, errnum, "the server has no room for so large a reply");
        jt_hint(err, "Its log says why.");
    } else if (errnum == ENOSYS) {
        jt_fail(err, errnum, "this server cannot make a PDF");
    } else if (errnum == ENOLINK) {
        jt_fail(err, errnum, "the server cannot check MUNGE credentials now");
        jt_hint(err, "Its log says why.");
    } else {
        jt_fail(err, errnum, errnum == EBUSY ? "the server is busy" : "the database cannot answer now");
        jt_hint(err, "Try again shortly.");
    }
    return 503;
}

/* The rate limit counts known callers by name, and the others by their uid or address. */
static char *label_of(const struct jt_call *call)
{
    struct ucred peer;
    if (call->viewer && call->viewer->is_person)
        return jt_format("user %s", call->viewer->name);
    if (call->viewer)
        return jt_format("%s %s", call->viewer->accounts ? "account" : "token", call->viewer->name);
    if (jt_http_peer_credentials(call->request, &peer))
        return jt_format("uid %u", peer.uid);
    return jt_format("address %s", jt_http_peer(call->request).text);
}

static int apply_rate_limit(struct exchange *exchange, struct jt_error *err)
{
    struct jt_call *call = &exchange->call;
    exchange->label = label_of(call);
    call->turn.caller = exchange->label;
    call->caller =
        jt_caller_enter(call->service->rate_limit, exchange->label, JT_QUEUE_WAIT, jt_call_release_db, call, err);
    return call->caller ? 0 : -1;
}

/* Returns 0, or the status to refuse with. */
static unsigned answer(struct exchange *exchange, struct jt_error *err)
{
    struct jt_call *call = &exchange->call;
    struct jt_viewer *viewer = &exchange->viewer;
    const struct jt_route *route = call->route;
    int known = route->access == JT_FOR_ANYONE ? 0 : jt_identify(call, viewer, err);
    if (known < 0)
        return status_of(call, err);
    call->viewer = known ? viewer : NULL;
    call->turn.is_admin = known && jt_viewer_is_admin(viewer);
    if (call->request->is_past_limit && !call->turn.is_admin) {
        jt_fail(err, EBUSY, "the server is at its limit of connections");
        jt_hint(err, "Try again shortly.");
        return 503;
    }
    /* The form for signing in needs no database, and is shown even to an address that is past its rate. */
    bool gets_form = route->browser && route->access != JT_FOR_ANYONE && !known;
    if (!route->unmetered && !gets_form && apply_rate_limit(exchange, err) < 0)
        return status_of(call, err);
    if (route->access != JT_FOR_ANYONE && !known)
        return 401;
    if (route->access == JT_FOR_ADMINS && !jt_viewer_is_admin(viewer)) {
        jt_fail(err, EPERM, "this is for admins only");
        return 403;
    }
    if (add_parameters(call, err) < 0 || choose_format(call, err) < 0)
        return status_of(call, err);
    if (known && jt_identify_accounts(call, viewer, err) < 0)
        return status_of(call, err);
    if (jt_call_handle(call, err) < 0)
        return status_of(call, err);
    if (call->db)
        log_cause(call->service, NULL);
    /* A client may cache an answer, but must check its ETag before each use. */
    if (!route->browser && route->schema && !route->method && known)
        jt_http_set(call->reply, "Cache-Control", "private, no-cache");
    return 0;
}

/* "detail" has the cause and the hint together. These two keys let the command line print what it would itself. */
static void add_cause_and_hint(struct jt_http_reply *reply, const struct jt_error *err)
{
    json_auto_t *problem = json_loadb(reply->body.data, reply->body.size, 0, NULL);
    json_object_set_new(problem, "cause", jt_json_utf8(err->text));
    json_object_set_new(problem, "hint", jt_json_utf8(err->hint));
    g_autofree char *text = json_dumps(problem, 0);
    jt_buffer_free(&reply->body);
    jt_buffer_printf(&reply->body, "%s\n", text);
}

static void refuse(struct jt_call *call, unsigned status, const struct jt_error *err)
{
    const char *hint = status == 404 ? "" : err->hint; /* the hint for a missing job speaks of flags */
    jt_http_reply_free(call->reply);
    if (call->route->browser) {
        jt_web_refuse(call, status, err->text, hint);
        return;
    }
    if (status == 401)
        jt_http_set(call->reply, "WWW-Authenticate", JT_CHALLENGE);
    jt_http_problem(call->reply, status, err->text, hint);
    if (call->viewer && call->route->question && (err->errnum == EINVAL || status == 404))
        add_cause_and_hint(call->reply, err);
}

static void end_exchange(void *context)
{
    struct exchange *exchange = context;
    struct jt_call *call = &exchange->call;
    jt_call_release_db(call);
    jt_lazy_lists_free(&call->lazy);
    if (call->caller)
        jt_caller_leave(call->service->rate_limit, call->caller, call->is_long);
    jt_viewer_free(&exchange->viewer);
    jt_claim_free(&call->claim);
    json_decref(call->parameters);
    free(call->secret_hash);
    free(exchange->label);
    free(exchange);
}

void jt_service_dispatch(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct jt_service *service = context;
    int64_t began = g_get_monotonic_time();
    struct exchange *exchange = jt_alloc(1, sizeof *exchange);
    struct jt_call *call = &exchange->call;
    *call = (struct jt_call){ .request = request,
                              .reply = reply,
                              .settings = service->settings,
                              .base = service->base,
                              .parameters = json_object(),
                              .auth = service->auth,
                              .service = service };
    struct jt_error err;
    unsigned status = find_route(call, path_of(call)) == 0 ? answer(exchange, &err) : 0;
    if (status)
        refuse(call, status, &err);
    if (!call->caller)
        jt_call_count_lookup(call);
    if (!reply->stream)
        jt_call_release_db(call);
    if (call->is_background)
        jt_http_set(reply, "Connection", "close");
    reply->release = end_exchange;
    reply->held = exchange;
    jt_service_count_duration(service, g_get_monotonic_time() - began);
}
