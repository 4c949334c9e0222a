#include "lib/http/reply.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/http/gzip.h"
#include "lib/http/stream.h"

enum { WORTH_COMPRESSING = 1024, STREAM_BLOCK = 32 << 10 };

void jt_http_set(struct jt_http_reply *reply, const char *name, const char *value)
{
    jt_strings_push(&reply->headers, jt_strdup(name));
    jt_strings_push(&reply->headers, jt_strdup(value));
}

void jt_http_send(struct jt_http_reply *reply, unsigned status, const char *type, const char *text)
{
    reply->status = status;
    jt_http_set(reply, "Content-Type", type);
    jt_buffer_puts(&reply->body, text);
}

void jt_http_reply_free(struct jt_http_reply *reply)
{
    jt_http_stream_free(reply->stream);
    jt_buffer_free(&reply->body);
    jt_strings_free(&reply->headers);
    *reply = (struct jt_http_reply){ 0 };
}

void jt_http_problem(struct jt_http_reply *reply, unsigned status, const char *detail, const char *hint)
{
    g_autofree char *joined = jt_format("%s%s%s", detail, *hint ? ". " : "", hint);
    json_auto_t *problem =
        json_pack("{ss ss si so}", "type", "about:blank", "title", MHD_get_reason_phrase_for(status), "status",
                  status, "detail", jt_json_utf8(joined));
    g_autofree char *text = json_dumps(problem, 0);
    reply->status = status;
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        jt_http_set(reply, "Retry-After", "1");
    jt_http_set(reply, "Content-Type", "application/problem+json");
    jt_buffer_printf(&reply->body, "%s\n", text);
}

static const char *header_of(const struct jt_http_reply *reply, const char *name)
{
    for (size_t i = 0; i < reply->headers.count; i += 2)
        if (strcasecmp(reply->headers.items[i], name) == 0)
            return reply->headers.items[i + 1];
    return NULL;
}

/* The tag is weak, since it stands for the compressed body too. */
static void add_etag(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    g_autofree char *hash =
        g_compute_checksum_for_data(G_CHECKSUM_MD5, (guchar *)reply->body.data, reply->body.size);
    g_autofree char *value = jt_format("W/\"%s\"", hash);
    const char *held = jt_http_header(request, "If-None-Match");
    jt_http_set(reply, "ETag", value);
    if (held && (strstr(held, value + strlen("W/")) || strcmp(held, "*") == 0))
        reply->status = MHD_HTTP_NOT_MODIFIED; /* the body is not sent, but gives the length */
}

static void compress_body(struct jt_http_reply *reply)
{
    struct jt_buffer packed = { 0 };
    struct jt_gzip *gzip = jt_gzip_new();
    jt_gzip_add(gzip, reply->body.data, reply->body.size, true, &packed);
    jt_gzip_free(gzip);
    jt_buffer_free(&reply->body);
    reply->body = packed;
    jt_http_set(reply, "Content-Encoding", "gzip");
}

static ssize_t read_stream(void *stream, uint64_t position, char *bytes, size_t room)
{
    (void)position;
    ssize_t got = jt_http_stream_read(stream, bytes, room);
    if (got < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    return got ? got : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *response_of(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct MHD_Response *response;
    bool reads = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    if (reply->stream) {
        if (jt_http_stream_is_gzip(reply->stream))
            jt_http_set(reply, "Content-Encoding", "gzip");
        response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream, reply->stream,
                                                     jt_http_stream_free);
        if (!response)
            return NULL;
        reply->stream = NULL; /* the response has it now */
        /* libmicrohttpd 0.9.75 would end even a HEAD's chunks, and the client take that for its next reply. */
        if (strcmp(request->method, "HEAD") == 0)
            MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
        return response;
    }
    if (reads && reply->status == MHD_HTTP_OK) {
        if (!header_of(reply, "ETag"))
            add_etag(request, reply);
        if (reply->body.size >= WORTH_COMPRESSING &&
            !jt_text_equal(header_of(reply, "Content-Type"), "application/pdf") && jt_gzip_is_accepted(request))
            compress_body(reply);
    }
    response = MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        reply->body = (struct jt_buffer){ 0 };
    return response;
}

enum MHD_Result jt_http_queue(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct MHD_Response *response = response_of(request, reply);
    enum MHD_Result result = MHD_NO;
    if (!header_of(reply, "Cache-Control"))
        jt_http_set(reply, "Cache-Control", "no-store");
    jt_http_set(reply, "Vary", "Accept-Encoding, Origin");
    jt_http_set(reply, "X-Content-Type-Options", "nosniff");
    if (response) {
        for (size_t i = 0; i < reply->headers.count; i += 2)
            MHD_add_response_header(response, reply->headers.items[i], reply->headers.items[i + 1]);
        result = MHD_queue_response(request->connection, reply->status, response);
        MHD_destroy_response(response);
    }
    jt_http_reply_free(reply);
    return result;
}
