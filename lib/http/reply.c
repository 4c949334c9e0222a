#include "lib/http/reply.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/http/gzip.h"
#include "lib/http/reply_file.h"
#include "lib/http/stream.h"

enum { WORTH_COMPRESSING = 1024, BLOCK = 32 << 10 };
#define LEAST_RATE (64 << 10) /* bytes a second */
#define LAG_MAX_US (30 * G_TIME_SPAN_SECOND)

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
    jt_reply_file_free(reply->file);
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
static void add_etag(const struct jt_http_request *request, struct jt_http_reply *reply, const char *hash)
{
    if (header_of(reply, "ETag"))
        return;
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

static bool is_document(const struct jt_http_request *request, const struct jt_http_reply *reply)
{
    bool reads = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    return reads && reply->status == MHD_HTTP_OK;
}

static bool may_compress(const struct jt_http_request *request, const struct jt_http_reply *reply)
{
    return is_document(request, reply) && !jt_text_equal(header_of(reply, "Content-Type"), "application/pdf") &&
           jt_gzip_is_accepted(request);
}

int jt_http_reply_spill(const struct jt_http_request *request, struct jt_http_reply *reply, bool last,
                        struct jt_error *err)
{
    if (!reply->file)
        reply->file = jt_reply_file_new(may_compress(request, reply), err);
    if (!reply->file || jt_reply_file_add(reply->file, reply->body.data, reply->body.size, last, err) < 0)
        return -1;
    reply->body.size = 0;
    return 0;
}

/* A stream or a file on its way to a client. */
struct download {
    struct jt_http_stream *stream;
    struct jt_reply_file *file;
    int64_t handed_at; /* when the last block was handed over for sending */
    int64_t lag_us;    /* how far the client is behind the least rate; it cannot save up by being ahead */
    int64_t wait_left_us;
};

static void free_download(void *context)
{
    struct download *download = context;
    jt_http_stream_free(download->stream);
    jt_reply_file_free(download->file);
    free(download);
}

/* The time between two calls is the client's, and the time within one is not. */
static ssize_t read_download(void *context, uint64_t position, char *bytes, size_t room)
{
    struct download *download = context;
    int64_t waited = g_get_monotonic_time() - download->handed_at;
    download->lag_us = MAX(download->lag_us + waited, 0);
    download->wait_left_us -= waited;
    if (download->lag_us > LAG_MAX_US || download->wait_left_us < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    ssize_t got = download->stream ? jt_http_stream_read(download->stream, bytes, room)
                                   : jt_reply_file_read(download->file, position, bytes, room);
    if (got < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    download->lag_us -= got * G_TIME_SPAN_SECOND / LEAST_RATE;
    download->handed_at = g_get_monotonic_time();
    return got ? got : MHD_CONTENT_READER_END_OF_STREAM;
}

/* Takes over the reply's stream or file. */
static struct MHD_Response *start_download(struct jt_http_reply *reply, uint64_t size, bool is_gzip)
{
    struct download *download = jt_alloc(1, sizeof *download);
    download->stream = g_steal_pointer(&reply->stream);
    download->file = g_steal_pointer(&reply->file);
    download->handed_at = g_get_monotonic_time();
    download->wait_left_us = reply->wait_max_ms ? reply->wait_max_ms * G_TIME_SPAN_MILLISECOND : INT64_MAX;
    if (is_gzip)
        jt_http_set(reply, "Content-Encoding", "gzip");
    struct MHD_Response *response =
        MHD_create_response_from_callback(size, BLOCK, read_download, download, free_download);
    if (!response)
        free_download(download);
    return response;
}

static struct MHD_Response *response_of_stream(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct MHD_Response *response = start_download(reply, MHD_SIZE_UNKNOWN, jt_http_stream_is_gzip(reply->stream));
    /* libmicrohttpd 0.9.75 would end even a HEAD's chunks, and the client take that for its next reply. */
    if (response && strcmp(request->method, "HEAD") == 0)
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    return response;
}

static struct MHD_Response *response_of_file(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    if (is_document(request, reply))
        add_etag(request, reply, jt_reply_file_md5(reply->file));
    return start_download(reply, jt_reply_file_size(reply->file), jt_reply_file_is_gzip(reply->file));
}

static struct MHD_Response *response_of(const struct jt_http_request *request, struct jt_http_reply *reply)
{
    if (reply->stream)
        return response_of_stream(request, reply);
    if (reply->file)
        return response_of_file(request, reply);
    bool compress = reply->body.size >= WORTH_COMPRESSING && may_compress(request, reply);
    if (is_document(request, reply)) {
        g_autofree char *hash =
            g_compute_checksum_for_data(G_CHECKSUM_MD5, (guchar *)reply->body.data, reply->body.size);
        add_etag(request, reply, hash);
    }
    if (compress)
        compress_body(reply);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_MUST_FREE);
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
