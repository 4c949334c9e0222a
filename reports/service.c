#include "reports/service.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/db/pool.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/signals.h"
#include "reports/job/report.h"
#include "reports/pages.h"
#include "reports/tokens.h"
#include "reports/values.h"

#define COOKIE "jobtally_token"
#define COOKIE_TERMS "; Path=/; HttpOnly; SameSite=Strict"

static const struct route {
    const char *path; /* with a tail, it is followed by CLUSTER/ID */
    const struct jt_query *query;
    const char *title; /* of a page; NULL in the API */
    const char *tail;  /* what follows CLUSTER/ID */
} routes[] = {
    { "/api/v1/jobs", &jt_jobs_query },
    { "/api/v1/jobs/", &jt_job_query, NULL, "" },
    { "/api/v1/jobs/", &jt_series_query, NULL, "/series" },
    { "/api/v1/usage", &jt_usage_query },
    { "/", &jt_jobs_query, "Jobs" },
    { "/jobs/", &jt_job_query, "Job report", "" },
    { "/usage", &jt_usage_query, "Usage" },
};

/* Adds what the path says to parameters. */
static const struct route *find_route(const char *path, json_t *parameters)
{
    for (const struct route *route = routes; route < routes + JT_COUNT(routes); route++) {
        const char *rest = jt_text_after(path, route->path), *slash = rest ? strchr(rest, '/') : NULL;
        size_t id_length = slash ? strcspn(slash + 1, "/") : 0;
        if (!route->tail) {
            if (rest && !*rest)
                return route;
        } else if (slash && slash > rest && id_length && strcmp(slash + 1 + id_length, route->tail) == 0 &&
                   g_utf8_validate(rest, -1, NULL)) {
            json_object_set_new(parameters, "cluster", json_stringn(rest, (size_t)(slash - rest)));
            json_object_set_new(parameters, "id", json_stringn(slash + 1, id_length));
            return route;
        }
    }
    return NULL;
}

/* A misspelt filter must not pass for no filter. */
static int add_parameters(const struct jt_query *query, const json_t *given, json_t *parameters,
                          struct jt_error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)given, name, value) {
        struct jt_nearest nearest = { .typed = name };
        for (size_t i = 0; i < JT_COUNT(query->options); i++)
            for (const struct jt_option *option = query->options[i]; option && option->name; option++)
                if (!json_object_get(parameters, option->name))
                    jt_nearest_offer(&nearest, option->name);
        if (!jt_text_equal(nearest.best, name)) {
            jt_fail(err, EINVAL, "there is no parameter \"%.60s\" here", name);
            return nearest.best ? jt_hint(err, "Did you mean \"%s\"?", nearest.best) : -1;
        }
        if (!json_string_length(value))
            return jt_fail(err, EINVAL, "the parameter \"%s\" has no value", name);
        json_object_set(parameters, name, value);
    }
    return 0;
}

static void refuse(const char *title, const struct jt_error *err, struct jt_http_reply *reply)
{
    static const struct jt_error unavailable = { .text = "the database cannot answer now",
                                                 .hint = "Try again shortly." };
    unsigned status = err->errnum == EINVAL ? 400 : err->errnum == ENOENT ? 404 : 503;
    if (status == 503) { /* the cause is for the admin, not for whoever asks */
        jt_log_error(err);
        err = &unavailable;
    }
    if (!title) {
        jt_http_problem(reply, status, err->text, status == 404 ? "" : err->hint);
        return;
    }
    char *text = jt_text_printable(err->text);
    jt_page_text(reply, status, title, text);
    free(text);
}

static void send_document(const struct route *route, const json_t *document, const json_t *parameters,
                          struct jt_db *db, struct jt_http_reply *reply)
{
    if (route->title && route->query == &jt_job_query) {
        struct jt_page page = { 0 };
        jt_job_page(&page, document, jt_samples_stored(db));
        jt_page_report(reply, &page);
        jt_page_free(&page);
        return;
    }
    if (route->title && route->query == &jt_jobs_query) {
        jt_page_jobs(reply, document, parameters);
        return;
    }
    char *text = route->title ? route->query->render(document) : jt_json_print(document);
    if (route->title) {
        jt_page_text(reply, 200, route->title, text);
    } else {
        reply->status = 200;
        jt_http_set(reply, "Content-Type", "application/json");
        jt_buffer_puts(&reply->body, text);
    }
    free(text);
}

/* Pages take the token from the cookie and the API from the header, so no other site can ride on a session. */
static const char *token_of(const struct route *route, const struct jt_http_request *request)
{
    if (route->title)
        return jt_http_cookie(request, COOKIE);
    const char *header = jt_http_header(request, "Authorization");
    return header && strncasecmp(header, "Bearer ", 7) == 0 ? header + 7 + strspn(header + 7, " ") : NULL;
}

/* As jt_token_check. On 1, *db is a connection to give back. */
static int identify(struct jt_db_pool *pool, const char *token, struct jt_db **db, struct jt_viewer *viewer,
                    struct jt_error *err)
{
    if (!token)
        return 0;
    int known = (*db = jt_db_pool_take(pool, err)) ? jt_token_check(*db, token, viewer, err) : -1;
    if (known < 1 && *db)
        jt_db_pool_give(pool, *db);
    if (known < 0)
        err->errnum = EIO;
    return known;
}

static void answer(struct jt_db_pool *pool, const struct route *route, json_t *parameters,
                   const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct jt_db *db = NULL;
    struct jt_viewer viewer = { 0 };
    struct jt_error err;
    json_t *document = NULL;
    int known = identify(pool, token_of(route, request), &db, &viewer, &err);
    if (known > 0 && add_parameters(route->query, request->query, parameters, &err) == 0)
        document = jt_ask(route->query, db, &viewer, parameters, &err);
    if (document) {
        send_document(route, document, parameters, db, reply);
    } else if (known) {
        refuse(route->title, &err, reply);
    } else if (route->title) {
        jt_page_sign_in(reply, 200, NULL);
    } else {
        jt_http_set(reply, "WWW-Authenticate", "Bearer realm=\"jobtally\"");
        jt_http_problem(
            reply, 401, "a valid token is needed",
            "Send the header \"Authorization: Bearer TOKEN\", with a token from: jobtally token create");
    }
    if (known > 0)
        jt_db_pool_give(pool, db);
    json_decref(document);
    jt_viewer_free(&viewer);
}

static void go_home(struct jt_http_reply *reply, const char *token)
{
    char *cookie = jt_format(COOKIE "=%s" COOKIE_TERMS "%s", token, *token ? "" : "; Max-Age=0");
    reply->status = 303;
    jt_http_set(reply, "Set-Cookie", cookie);
    jt_http_set(reply, "Location", "/");
    free(cookie);
}

static void sign_in(struct jt_db_pool *pool, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    const char *typed = jt_text_at(request->form, "token");
    char *token = g_strstrip(g_strdup(typed ? typed : ""));
    struct jt_db *db = NULL;
    struct jt_viewer viewer = { 0 };
    struct jt_error err;
    int known = identify(pool, token, &db, &viewer, &err);
    if (known > 0) {
        jt_db_pool_give(pool, db);
        go_home(reply, token); /* one of ours, so it holds nothing that could end the header */
    } else if (known < 0) {
        refuse("Sign in", &err, reply);
    } else {
        jt_page_sign_in(reply, 403, "That is not a valid token.");
    }
    jt_viewer_free(&viewer);
    g_free(token);
}

static void handle(void *pool, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    json_t *parameters = json_object();
    const struct route *route = find_route(request->path, parameters);
    bool health = strcmp(request->path, "/healthz") == 0, entering = strcmp(request->path, "/sign-in") == 0;
    bool form = entering || strcmp(request->path, "/sign-out") == 0;
    bool reads = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    if (!route && !health && !form) {
        jt_http_problem(reply, 404, "there is nothing at this path",
                        "The API starts at /api/v1/jobs and /api/v1/usage.");
    } else if (form ? strcmp(request->method, "POST") != 0 : !reads) {
        jt_http_set(reply, "Allow", form ? "POST" : "GET, HEAD");
        jt_http_problem(reply, 405, "this path does not take that method", "");
    } else if (route) {
        answer(pool, route, parameters, request, reply);
    } else if (health) {
        reply->status = 200;
        jt_http_set(reply, "Content-Type", "application/json");
        jt_buffer_puts(&reply->body, "{\"status\": \"ok\"}\n");
    } else if (entering) {
        sign_in(pool, request, reply);
    } else {
        go_home(reply, "");
    }
    json_decref(parameters);
}

int jt_serve(const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct jt_db_pool *pool = jt_db_pool_new(settings);
    struct jt_db *db = jt_db_pool_take(pool, err); /* a wrong setting should show now, not at the first request */
    struct jt_http_server *server = NULL;
    if (db) {
        jt_db_pool_give(pool, db);
        server = jt_http_start(settings->text[JT_SET_LISTEN], handle, pool, err);
    }
    bool started = server != NULL;
    if (started) {
        jt_log("serving on %s", jt_http_url(server));
        while (!jt_readable_within(stop_fd, -1))
            ;
        jt_http_stop(server);
    }
    jt_db_pool_free(pool);
    return started ? 0 : -1;
}
