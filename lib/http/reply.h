/* reply.h: filling an HTTP reply, and sending it. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/http/request.h"

/* Starts as { 0 }; the server frees it. The server adds the ETag and compresses, and forbids caching unless
 * Cache-Control is set. */
struct jt_http_reply {
    unsigned status;
    struct jt_buffer body;
    struct jt_strings headers;     /* name, value, name, value ... */
    struct jt_http_stream *stream; /* in place of the body; see stream.h */
    struct jt_reply_file *file;    /* in place of the body; see jt_http_reply_spill */
    int64_t wait_max_ms;           /* how long a stream may wait for its client in all; 0 for no limit */
    /* Called once the reply has been sent, or its client has gone. May be NULL. */
    void (*release)(void *held);
    void *held;
};
void jt_http_set(struct jt_http_reply *reply, const char *name, const char *value);
/* Sets the status and the Content-Type, and adds text to the body. */
void jt_http_send(struct jt_http_reply *reply, unsigned status, const char *type, const char *text);
/* Moves the body so far to the end of the reply's file, and empties it. The last call must say so. */
int jt_http_reply_spill(const struct jt_http_request *request, struct jt_http_reply *reply, bool last,
                        struct jt_error *err);
void jt_http_reply_free(struct jt_http_reply *reply); /* leaves it as new */
/* An RFC 9457 problem document. hint may be empty. */
void jt_http_problem(struct jt_http_reply *reply, unsigned status, const char *detail, const char *hint);

/* For the server: queues the reply, and frees it. A client that reads a stream or a file is cut off once it is 30 s
 * behind a rate of 64 KiB a second. */
enum MHD_Result jt_http_queue(const struct jt_http_request *request, struct jt_http_reply *reply);
