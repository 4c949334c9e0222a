/* request.h: an HTTP request as a handler sees it. */
#pragma once

#include <jansson.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "lib/base/buffer.h"
#include "lib/base/times.h"

/* Borrowed for the handler's call. */
struct jt_http_request {
    const char *method, *path;  /* the path is decoded, and is not checked to be UTF-8 */
    const json_t *query, *form; /* names to strings */
    struct MHD_Connection *connection;
    const struct jt_buffer *body;
    bool is_past_limit; /* of connections; a handler should refuse what is neither cheap nor urgent */
};
struct jt_short_text jt_http_peer(const struct jt_http_request *request); /* the client's address */
/* Whether the request came over a Unix socket; if so, peer gets the client's user from the kernel. */
bool jt_http_peer_credentials(const struct jt_http_request *request, struct ucred *peer);
bool jt_http_is_tls(const struct jt_http_request *request);
const char *jt_http_header(const struct jt_http_request *request, const char *name); /* or NULL */
bool jt_http_header_repeats(const struct jt_http_request *request, const char *name);
const char *jt_http_cookie(const struct jt_http_request *request, const char *name);
