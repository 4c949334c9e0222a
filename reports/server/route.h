/* route.h: what `jobtally serve` answers, as data. Each area has a list; dispatching, the OpenAPI document and
 * `jobtally serve --routes` all read the same ones. */
#pragma once

#include "lib/http/server.h"
#include "reports/questions/query.h"
#include "reports/render/page.h"

/* The strictest is first, so that a route which does not say is closed. */
enum jt_access { JT_FOR_ADMINS, JT_FOR_ANY_IDENTITY, JT_FOR_ANYONE };

enum jt_form {
    JT_AS_JSON = 1,
    JT_AS_CSV = 2,
    JT_AS_HTML = 4,
    JT_AS_PDF = 8,
    JT_AS_TEXT = 16,
    JT_AS_JSONL = 32,
    JT_AS_XDMOD = 64,
    JT_AS_JS1 = 128
};

struct jt_auth;
struct jt_service;

/* One request, for one thread. A handler borrows all of it. */
struct jt_call {
    const struct jt_route *route;
    const struct jt_http_request *request; /* headers, cookies, the peer, a form */
    struct jt_http_reply *reply;
    const struct jt_settings *settings;
    const char *base;               /* "" or such as "/jobtally": every link and redirect starts with it */
    const struct jt_viewer *viewer; /* NULL on a route for anyone */
    json_t *parameters;             /* names to strings: the path's, and the query string's but for "format" */
    enum jt_form form;              /* the first of jt_forms that it has, unless "format" names another */
    struct jt_auth *auth;
    struct jt_service *service;
    struct jt_db *db; /* use jt_call_db */
    struct jt_caller *caller;
    bool is_long;
};

/* Fills call->reply. On -1 what it filled is dropped, and errnum decides the refusal: EINVAL 400, EPERM 403, ENOENT
 * 404. Any other cause is logged and not shown. */
typedef int jt_handler(struct jt_call *call, struct jt_error *err);

struct jt_route {
    const char *path;   /* each {name} takes one segment as that parameter; NULL ends a list */
    const char *method; /* NULL for GET and HEAD */
    const char *summary;
    enum jt_access access;
    unsigned forms; /* of enum jt_form; with two or more, "format" is a parameter */
    /* The query string may hold the query's parameters and these, and no others. */
    const struct jt_query *query;
    const struct jt_option *options;
    jt_handler *handle; /* NULL: ask the query, and send its document with jt_call_send */
    /* Fills an empty page from the document, for HTML and PDF. */
    void (*page)(struct jt_page *page, const json_t *document);
    /* For people: a cookie may say who asks, an empty parameter counts as none, and refusals are pages. */
    bool browser;
    bool unmetered;     /* counts against no caller's limits */
    const char *schema; /* of its JSON, by its name in the OpenAPI document */
    const char *needs;  /* a parameter that must be given */
    const char *rows;   /* the document's list that is its CSV, where the query has none of its own */
};

extern const struct jt_route jt_api_routes[], jt_health_routes[], jt_web_routes[], jt_auth_routes[];
/* The route after this one in the whole table: the first after NULL, and NULL after the last. */
const struct jt_route *jt_route_next(const struct jt_route *route);
/* Whether the path fits the route's pattern. If so, and unless parameters is NULL, its segments are added. */
bool jt_route_fits(const struct jt_route *route, const char *path, json_t *parameters);
/* Parameter number i of its query string, or NULL past the last. "format" is not among them. */
const struct jt_option *jt_route_option(const struct jt_route *route, size_t i);
/* The whole table, as a JSON array. */
json_t *jt_routes_document(void);

struct jt_form_info {
    enum jt_form form;
    const char *name, *media_type;
};
extern const struct jt_form_info jt_forms[]; /* ends with { 0 } */

/* A connection that is the call's until it ends, or NULL. */
struct jt_db *jt_call_db(struct jt_call *call, struct jt_error *err);
/* jt_ask, as the call's viewer. */
json_t *jt_call_ask(struct jt_call *call, const struct jt_query *query, const json_t *parameters,
                    struct jt_error *err);
/* The document of `jobtally audit`; EPERM unless the viewer is an admin. */
json_t *jt_call_audit(struct jt_call *call, struct jt_error *err);
/* Sends a document of the route's query in the call's form. Takes it over; NULL stands for an error in err. */
int jt_call_send(struct jt_call *call, json_t *document, struct jt_error *err);
/* Sends a page as a PDF if that is the call's form, and else as an HTML file that stands alone. */
int jt_call_send_page(struct jt_call *call, const struct jt_page *page, struct jt_error *err);
/* 303 to a path of ours, such as "/". */
void jt_call_redirect(struct jt_call *call, const char *path);
