#include "lib/http/stream.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/http/gzip.h"

enum { PIECE = 32 << 10 };

struct jt_http_stream {
    struct jt_http_maker maker;
    pthread_t thread;
    int reading, writing; /* a socket pair, whose buffer is all that the maker can be ahead by */
    struct jt_gzip *gzip; /* or NULL */
    struct jt_buffer pending;
    bool begun;
    atomic_bool failed;
    struct jt_error failure;
    void (*release)(void *held);
    void *held;
};

static ssize_t send_some(struct jt_http_stream *stream, const char *bytes, size_t size)
{
    ssize_t sent = send(stream->writing, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0 || errno != EAGAIN)
        return sent;
    stream->maker.on_idle(stream->maker.context);
    return send(stream->writing, bytes, size, MSG_NOSIGNAL);
}

static int flush(struct jt_http_stream *stream, struct jt_error *err)
{
    for (size_t at = 0; at < stream->pending.size;) {
        ssize_t sent = send_some(stream, stream->pending.data + at, stream->pending.size - at);
        if (sent < 0 && errno != EINTR)
            return jt_fail(err, EPIPE, "the client has gone");
        at += sent > 0 ? (size_t)sent : 0;
        stream->begun = true;
    }
    stream->pending.size = 0;
    return 0;
}

int jt_http_stream_write(void *context, const char *bytes, size_t size, struct jt_error *err)
{
    struct jt_http_stream *stream = context;
    if (stream->gzip)
        jt_gzip_add(stream->gzip, bytes, size, false, &stream->pending);
    else
        jt_buffer_add(&stream->pending, bytes, size);
    return stream->pending.size < PIECE ? 0 : flush(stream, err);
}

static void *make(void *context)
{
    struct jt_http_stream *stream = context;
    int result = stream->maker.make(stream->maker.context, stream, &stream->failure);
    stream->maker.on_idle(stream->maker.context);
    if (result == 0 && stream->gzip)
        jt_gzip_add(stream->gzip, "", 0, true, &stream->pending);
    stream->failed = result < 0 || flush(stream, &stream->failure) < 0;
    if (stream->failed && stream->begun && stream->failure.errnum != EPIPE)
        jt_log("a download was cut short: %s", stream->failure.text);
    shutdown(stream->writing, SHUT_WR);
    return NULL;
}

struct jt_http_stream *jt_http_stream_start(const struct jt_http_request *request, struct jt_http_maker maker,
                                            struct jt_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        jt_fail_errno(err, "cannot start a download");
        return NULL;
    }
    struct jt_http_stream *stream = jt_alloc(1, sizeof *stream);
    *stream = (struct jt_http_stream){ maker, .reading = ends[0], .writing = ends[1],
                                       .gzip = jt_gzip_is_accepted(request) ? jt_gzip_new() : NULL };
    int code = pthread_create(&stream->thread, NULL, make, stream);
    ssize_t got = 0;
    if (code) {
        stream->maker.make = NULL;
        jt_fail(&stream->failure, code, "cannot start a download: %s", strerror(code));
    } else {
        got = TEMP_FAILURE_RETRY(recv(stream->reading, &(char){ 0 }, 1, MSG_PEEK));
    }
    if (!code && (got || !stream->failed))
        return stream;
    *err = stream->failure;
    jt_http_stream_free(stream);
    return NULL;
}

void jt_http_stream_hold(struct jt_http_stream *stream, void (*release)(void *held), void *held)
{
    stream->release = release;
    stream->held = held;
}

bool jt_http_stream_is_gzip(const struct jt_http_stream *stream)
{
    return stream->gzip != NULL;
}

ssize_t jt_http_stream_read(struct jt_http_stream *stream, char *bytes, size_t room)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(stream->reading, bytes, room));
    return !got && stream->failed ? -1 : got;
}

void jt_http_stream_free(void *context)
{
    struct jt_http_stream *stream = context;
    if (!stream)
        return;
    close(stream->reading);
    if (stream->maker.make)
        pthread_join(stream->thread, NULL);
    close(stream->writing);
    if (stream->release)
        stream->release(stream->held);
    jt_gzip_free(stream->gzip);
    jt_buffer_free(&stream->pending);
    free(stream);
}
