/* server.h: HTTP plumbing on libmicrohttpd. Each connection has a thread, so a slow one stalls no other. */
#pragma once

#include <jansson.h>
#include <sys/socket.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/settings.h"
#include "common/text.h"
#include "common/times.h"

/* Borrowed for the handler's call. */
struct jt_http_request {
    const char *method, *path;  /* the path is decoded, and is not checked to be UTF-8 */
    const json_t *query, *form; /* names to strings */
    struct MHD_Connection *connection;
    const struct jt_buffer *body;
};
struct jt_short_text jt_http_peer(const struct jt_http_request *request); /* the client's address */
/* Whether the request came over a Unix socket; if so, peer gets the kernel's word on who is at its other end. */
bool jt_http_peer_credentials(const struct jt_http_request *request, struct ucred *peer);
bool jt_http_is_tls(const struct jt_http_request *request);
const char *jt_http_header(const struct jt_http_request *request, const char *name); /* or NULL */
const char *jt_http_cookie(const struct jt_http_request *request, const char *name);

/* Starts as { 0 }; the server frees it. */
struct jt_http_reply {
    unsigned status;
    struct jt_buffer body;
    struct jt_strings headers; /* name, value, name, value ... */
};
void jt_http_set(struct jt_http_reply *reply, const char *name, const char *value);
/* Sets the status and the Content-Type, and adds text to the body. */
void jt_http_send(struct jt_http_reply *reply, unsigned status, const char *type, const char *text);
void jt_http_reply_free(struct jt_http_reply *reply); /* leaves it as new */
/* An RFC 9457 problem document. hint may be empty. */
void jt_http_problem(struct jt_http_reply *reply, unsigned status, const char *detail, const char *hint);

/* Called from many threads at once. */
typedef void jt_http_handler(void *context, const struct jt_http_request *request, struct jt_http_reply *reply);

struct jt_http_server;
/* address is HOST:PORT or [IPV6]:PORT; port 0 takes a free one. A path is a Unix socket. NULL on failure; EINVAL if
 * it is malformed. */
struct jt_http_server *jt_http_start(const char *address, jt_http_handler *handler, void *context,
                                     struct jt_error *err);

struct jt_http_options {
    jt_http_handler *handler;
    /* Sees the headers alone. If it sets a status, that is the reply, and the body is never read. May be NULL. */
    jt_http_handler *gate;
    void *context;
    enum jt_setting setting; /* where the address came from */
    size_t body_max;
    bool binary; /* bodies are not forms */
    unsigned connections_max, idle_seconds;
    unsigned idle_seconds_past_gate;
    const char *certificate, *key; /* PEM text, borrowed until the stop; NULL for plain HTTP */
    bool private_only;             /* without TLS, listen on nothing but loopback */
};
struct jt_http_server *jt_http_start_with(const char *address, const struct jt_http_options *options,
                                          struct jt_error *err);
const char *jt_http_url(const struct jt_http_server *server);
void jt_http_stop(struct jt_http_server *server); /* waits for running handlers */
