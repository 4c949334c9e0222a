/* stream.h: a body that is sent while it is being made, in constant memory. Its maker has a thread of its own, and
 * is held up while the client is. If it fails midway the connection is cut, so no client takes a part for the
 * whole. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/http/request.h"

struct jt_http_stream;

struct jt_http_maker {
    int (*make)(void *context, struct jt_http_stream *stream, struct jt_error *err);
    void *context;
    void (*on_idle)(void *context); /* called in its thread before it waits for the client, and at its end */
};

/* Starts the maker, and waits for its first bytes or its end. NULL if it fails before that; it has then ended. */
struct jt_http_stream *jt_http_stream_start(const struct jt_http_request *request, struct jt_http_maker maker,
                                            struct jt_error *err);
/* For the maker. Fails with EPIPE once the client has gone. */
int jt_http_stream_write(void *stream, const char *bytes, size_t size, struct jt_error *err);
/* Has release called when the stream is freed, after the maker's end. */
void jt_http_stream_hold(struct jt_http_stream *stream, void (*release)(void *held), void *held);

/* For the server. Reading gives 0 at the end, and -1 if the maker failed. */
bool jt_http_stream_is_gzip(const struct jt_http_stream *stream);
ssize_t jt_http_stream_read(struct jt_http_stream *stream, char *bytes, size_t room);
void jt_http_stream_free(void *stream); /* accepts NULL */
