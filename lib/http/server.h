/* server.h: HTTP plumbing on libmicrohttpd. Each connection has a thread, so a slow one stalls no other. */
#pragma once

#include "lib/http/listen.h"
#include "lib/http/reply.h"

enum { JT_HTTP_URL_MAX = 4096, JT_HTTP_HEADERS_MAX = 16384 }; /* bytes */

/* Called from many threads at once. */
typedef void jt_http_handler(void *context, const struct jt_http_request *request, struct jt_http_reply *reply);

struct jt_http_options {
    jt_http_handler *handler;
    /* Sees the headers alone. If it sets a status, that is the reply, and the body is never read. May be NULL. */
    jt_http_handler *gate;
    /* Sees every reply before it is sent, the server's own refusals too, and may add headers. May be NULL. */
    jt_http_handler *before_send;
    void *context;
    enum jt_setting setting; /* where the address came from */
    size_t body_max;
    bool binary; /* bodies are not forms */
    unsigned connections_max, idle_seconds;
    unsigned idle_seconds_past_gate;
    bool makes_room; /* at connections_max, see connection_limit.h; otherwise new ones are closed unanswered */
    const char *certificate, *key; /* PEM text, borrowed until the stop; NULL for plain HTTP */
    bool any_port;                 /* take a free port in place of the address's */
    bool private_only;             /* without TLS, listen on nothing but loopback */
};

struct jt_http_server;
/* address is HOST:PORT or [IPV6]:PORT, where port 0 takes a free one; or for the setting socket, a path. NULL on
 * failure; EINVAL if it is malformed. */
struct jt_http_server *jt_http_start(const char *address, const struct jt_http_options *options,
                                     struct jt_error *err);
const char *jt_http_url(const struct jt_http_server *server);
void jt_http_stop(struct jt_http_server *server); /* accepts NULL; waits for running handlers */

/* Finds out whether a server could start on the setting's address, if that is set, even while another is running
 * there: it starts one on a free port of that host, and stops it. */
int jt_http_try(const struct jt_settings *settings, enum jt_setting setting, bool with_tls, bool private_only,
                struct jt_error *err);
