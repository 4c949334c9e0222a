/* server.h: HTTP plumbing on libmicrohttpd. Each connection has a thread, so a slow one stalls no other. */
#pragma once

#include <jansson.h>
#include <sys/socket.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/program/settings.h"

enum { JT_HTTP_URL_MAX = 4096, JT_HTTP_HEADERS_MAX = 16384 }; /* bytes */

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
bool jt_http_header_repeats(const struct jt_http_request *request, const char *name);
const char *jt_http_cookie(const struct jt_http_request *request, const char *name);

/* Starts as { 0 }; the server frees it. The server adds the ETag and compresses, and forbids caching unless
 * Cache-Control is set. */
struct jt_http_reply {
    unsigned status;
    struct jt_buffer body;
    struct jt_strings headers;     /* name, value, name, value ... */
    struct jt_http_stream *stream; /* in place of the body; see stream.h */
};
void jt_http_set(struct jt_http_reply *reply, const char *name, const char *value);
/* Sets the status and the Content-Type, and adds text to the body. */
void jt_http_send(struct jt_http_reply *reply, unsigned status, const char *type, const char *text);
void jt_http_reply_free(struct jt_http_reply *reply); /* leaves it as new */
/* An RFC 9457 problem document. hint may be empty. */
void jt_http_problem(struct jt_http_reply *reply, unsigned status, const char *detail, const char *hint);

/* Called from many threads at once. */
typedef void jt_http_handler(void *context, const struct jt_http_request *request, struct jt_http_reply *reply);

struct jt_http_options {
    jt_http_handler *handler;
    /* Sees the headers alone. If it sets a status, that is the reply, and the body is never read. May be NULL. */
    jt_http_handler *gate;
    /* Sees every reply before it is sent, the server's own refusals too, and may add headers. May be NULL. */
    jt_http_handler *farewell;
    void *context;
    enum jt_setting setting; /* where the address came from */
    size_t body_max;
    bool binary; /* bodies are not forms */
    unsigned connections_max, idle_seconds;
    unsigned idle_seconds_past_gate;
    bool makes_room;               /* at connections_max, see crowd.h; otherwise new ones are closed unanswered */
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

/* Starts as { 0 }. Both stay empty if the settings name no files. */
struct jt_http_tls {
    struct jt_buffer certificate, key;
};
int jt_http_tls_read(struct jt_http_tls *tls, const struct jt_settings *settings, struct jt_error *err);
void jt_http_tls_free(struct jt_http_tls *tls);
/* Raises the limit on open files as far as it goes. Returns how many of the wanted connections then fit. */
unsigned jt_http_allow_connections(unsigned wanted);
