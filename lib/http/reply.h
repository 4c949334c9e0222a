/* reply.h: filling an HTTP reply, and sending it. */
#pragma once

#include "lib/base/text.h"
#include "lib/http/request.h"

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

/* For the server: queues the reply, and frees it. */
enum MHD_Result jt_http_queue(const struct jt_http_request *request, struct jt_http_reply *reply);
