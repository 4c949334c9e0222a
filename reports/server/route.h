/* route.h: what `jobtally serve` answers, as data. Dispatching, the OpenAPI document and `jobtally serve --routes`
 * all read the same table. Most of its routes follow from the table of questions. */
#pragma once

#include "lib/http/server.h"
#include "reports/questions/question.h"
#include "reports/server/auth/credentials.h"
#include "reports/server/fair_queue.h"

#define JT_API_ROOT "/api/v1"
#define JT_LOGIN_PATH JT_API_ROOT "/login"
/* With "Prefer: all-digits", numbers in JSON have 17 digits and not 15, so that they read back unchanged. */
#define JT_ALL_DIGITS "all-digits"
/* With "Prefer: empty-values", an empty parameter is taken as it is, as on the command line. */
#define JT_EMPTY_VALUES "empty-values"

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
    enum jt_format format;          /* the first of jt_formats that it has, unless "format" names another */
    struct jt_claim claim;          /* what the caller proved */
    struct jt_auth *auth;
    struct jt_service *service;
    struct jt_db *db;          /* use jt_call_db */
    struct jt_lazy_lists lazy; /* of the document that jt_call_ask gave */
    struct jt_caller *caller;
    struct jt_turn turn;
    char *secret_hash; /* of the valid token, link or session that it showed, or NULL */
    bool is_long;
    int64_t works_until; /* when a long task must queue again, on the monotonic clock */
    bool is_background;  /* its thread has a low priority */
};

/* Fills call->reply. On -1 what it filled is dropped, and errnum decides the refusal: EINVAL 400, EPERM 403, ENOENT
 * 404. Any other cause is logged and not shown. */
typedef int jt_handler(struct jt_call *call, struct jt_error *err);

struct jt_route {
    const char *path;   /* each {name} takes a segment as that parameter; NULL ends a list */
    const char *method; /* NULL for GET and HEAD */
    const char *summary;
    enum jt_access access;
    unsigned formats; /* of enum jt_format; with two or more, "format" is a parameter */
    const struct jt_question *question;
    const struct jt_option
        *options; /* all that the query string may hold, but for "format"; a question brings its own */
    jt_handler *handle;
    /* For people: a cookie may say who asks, an empty parameter counts as none, and refusals are pages. */
    bool browser;
    bool unmetered;     /* counts against no caller's limits */
    const char *schema; /* of its JSON, by its name in the OpenAPI document */
    const char *needs;  /* a parameter that must be given */
};

/* The parts of the table. The two functions append to an array of struct jt_route. */
void jt_api_add_routes(GArray *routes);
void jt_web_add_routes(GArray *routes);
extern const struct jt_route jt_health_routes[], jt_auth_routes[];

const struct jt_route *jt_routes(void); /* the whole table */
/* Whether the path fits the route's pattern. If so, and unless parameters is NULL, its segments are added. */
bool jt_route_fits(const struct jt_route *route, const char *path, json_t *parameters);
/* The whole table, as a JSON array. */
json_t *jt_routes_document(void);

/* A connection that is the call's until it ends, or NULL. */
struct jt_db *jt_call_db(struct jt_call *call, struct jt_error *err);
/* The same for a long task, whose statements get more time. Between rows, it takes turns with other long tasks. */
struct jt_db *jt_call_begin_long(struct jt_call *call, struct jt_error *err);
/* Ends a long task's turn early. Its next row takes another. */
void jt_call_pause_long(void *call);
/* Asks the route's question as the call's viewer. */
json_t *jt_call_ask(struct jt_call *call, const json_t *parameters, struct jt_error *err);
/* These send a document, and fail if it is NULL, which stands for an error in err. The second takes one of the
 * route's question, and sends it in the call's format. */
int jt_call_send_json(struct jt_call *call, const json_t *document, struct jt_error *err);
int jt_call_send_answer(struct jt_call *call, const json_t *document, struct jt_error *err);
