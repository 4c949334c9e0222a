#include "lib/http/server.h"

#include <errno.h>
#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"
#include "lib/http/connection_limit.h"
#include "lib/http/stream.h"

enum { CONNECTION_MEMORY = 48 << 10 }; /* past it, the library refuses a request with a message of its own */
enum { STACK_SIZE = 1 << 20 };
enum { UNSENT_MAX = 128 << 10 }; /* otherwise the kernel keeps megabytes for each client that does not read */

struct jt_http_server {
    struct MHD_Daemon *daemon;
    char *url;
    struct jt_http_options options;
    struct jt_connection_limit *limit;
};

/* A request as far as it has come in. */
struct upload {
    size_t url_size;
    bool has_nul, headers_seen, too_large;
    struct jt_buffer body;
    void (*release)(void *held); /* the reply's */
    void *held;
};

struct parameters {
    json_t *values;
    bool bad;
};

static enum MHD_Result add_parameter(void *state, enum MHD_ValueKind kind, const char *name, size_t name_size,
                                     const char *value, size_t value_size)
{
    (void)kind;
    struct parameters *parameters = state;
    if (!name_size && !value_size)
        return MHD_YES;
    parameters->bad |= strlen(name) != name_size || (value && strlen(value) != value_size) ||
                       json_object_get(parameters->values, name) ||
                       json_object_set_new(parameters->values, name, json_string(value ? value : "")) < 0;
    return MHD_YES;
}

static void read_form(const char *body, struct parameters *form)
{
    struct jt_strings pairs = { 0 };
    jt_strings_split(&pairs, body, "&");
    for (size_t i = 0; i < pairs.count; i++) {
        char *name = pairs.items[i], *value = strchr(name, '=');
        g_strdelimit(name, "+", ' ');
        if (value)
            *value++ = '\0';
        add_parameter(form, MHD_POSTDATA_KIND, name, MHD_http_unescape(name), value,
                      value ? MHD_http_unescape(value) : 0);
    }
    jt_strings_free(&pairs);
}

static struct jt_client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void refuse_size(struct jt_http_reply *reply, unsigned status, const char *what, size_t limit)
{
    g_autofree char *detail = jt_format("%s larger than the limit of %zu bytes", what, limit);
    jt_http_problem(reply, status, detail, "");
}

static enum MHD_Result finish(const struct jt_http_options *options, const struct jt_http_request *request,
                              struct jt_http_reply *reply)
{
    if (options->before_send)
        options->before_send(options->context, request, reply);
    return jt_http_queue(request, reply);
}

static enum MHD_Result answer(const struct jt_http_options *options, struct jt_http_request request,
                              struct upload *upload)
{
    struct parameters query = { json_object() }, form = { json_object() };
    struct jt_http_reply reply = { 0 };
    struct jt_client *client = client_of(request.connection);
    MHD_get_connection_values_n(request.connection, MHD_GET_ARGUMENT_KIND, add_parameter, &query);
    read_form(options->binary ? NULL : request.body->data, &form);
    request.query = query.values;
    request.form = form.values;
    request.is_past_limit = client && !jt_client_mark_busy(client);
    if (upload->too_large) {
        refuse_size(&reply, 413, "the body is", options->body_max);
    } else if (query.bad || form.bad || upload->has_nul) {
        jt_http_problem(&reply, 400, "a parameter is given twice, or is not UTF-8 text", "");
    } else {
        options->handler(options->context, &request, &reply);
    }
    if (request.is_past_limit)
        jt_http_set(&reply, "Connection", "close");
    if (client && !reply.stream)
        jt_client_mark_idle(client);
    if (reply.stream) { /* its maker may outlast the request */
        jt_http_stream_hold(reply.stream, reply.release, reply.held);
    } else {
        upload->release = reply.release;
        upload->held = reply.held;
    }
    enum MHD_Result result = finish(options, &request, &reply);
    json_decref(query.values);
    json_decref(form.values);
    return result;
}

static enum MHD_Result on_headers(const struct jt_http_options *options, const struct jt_http_request *request,
                                  const struct upload *upload)
{
    const char *length = jt_http_header(request, "Content-Length");
    const union MHD_ConnectionInfo *head =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    struct jt_http_reply reply = { 0 };
    if (upload->url_size > JT_HTTP_URL_MAX)
        refuse_size(&reply, 414, "the URL is", JT_HTTP_URL_MAX);
    else if (head && head->header_size > JT_HTTP_HEADERS_MAX + upload->url_size)
        refuse_size(&reply, 431, "the headers are", JT_HTTP_HEADERS_MAX);
    else if (options->gate)
        options->gate(options->context, request, &reply);
    if (!reply.status && length && jt_parse_count(length) > (int64_t)options->body_max)
        refuse_size(&reply, 413, "the body is", options->body_max);
    if (reply.status)
        return finish(options, request, &reply);
    if (options->gate)
        MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  options->idle_seconds_past_gate);
    return MHD_YES;
}

/* Only here is the URL seen as it was sent. Once decoded, a path would end unnoticed at a %00. */
static void *on_url(void *server, const char *url, struct MHD_Connection *connection)
{
    (void)server, (void)connection;
    struct upload *upload = jt_alloc(1, sizeof *upload);
    *upload = (struct upload){ .url_size = url ? strlen(url) : 0, .has_nul = url && strstr(url, "%00") };
    return upload;
}

/* Called once for the headers, once per piece of the body, and once more. Replying earlier ends keep-alive. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece, size_t *piece_size,
                                  void **state)
{
    (void)version;
    const struct jt_http_options *options = &((struct jt_http_server *)server)->options;
    struct upload *upload = *state;
    struct jt_http_request request = {
        .method = method, .path = path, .connection = connection, .body = &upload->body
    };
    if (!upload->headers_seen) {
        upload->headers_seen = true;
        return on_headers(options, &request, upload);
    }
    if (!*piece_size)
        return answer(options, request, upload);
    /* A chunked body can get a refusal only after its end. If that is far off, the connection is cut. */
    jt_buffer_add(&upload->body, piece, *piece_size);
    *piece_size = 0;
    upload->too_large = upload->body.size > options->body_max;
    return upload->body.size <= options->body_max + CONNECTION_MEMORY ? MHD_YES : MHD_NO;
}

static void on_done(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode why)
{
    (void)context, (void)why;
    struct upload *upload = *state;
    if (client_of(connection))
        jt_client_mark_idle(client_of(connection));
    if (upload && upload->release)
        upload->release(upload->held);
    if (upload)
        jt_buffer_free(&upload->body);
    free(upload);
    *state = NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode what)
{
    struct jt_http_server *server = context;
    if (!server->options.makes_room)
        return;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *client = jt_client_add(server->limit,
                                MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        jt_client_remove(*client);
}

static struct MHD_Daemon *start_daemon(struct jt_http_server *server, int fd)
{
    const struct jt_http_options *options = &server->options;
    struct MHD_OptionItem items[] = {
        { MHD_OPTION_LISTEN_SOCKET, fd },
        { MHD_OPTION_CONNECTION_LIMIT, options->connections_max + (options->makes_room ? JT_CONNECTION_SLACK : 0) },
        { MHD_OPTION_CONNECTION_TIMEOUT, options->idle_seconds },
        { MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY },
        { MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE },
        { options->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)options->certificate },
        { MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->key },
        { MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
        { MHD_OPTION_END },
    };
    if (options->setting != JT_SET_SOCKET) /* connections inherit this */
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ UNSENT_MAX }, sizeof(int));
    json_object_seed(0); /* before there are threads to race for it */
    return MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                                (options->certificate ? MHD_USE_TLS : 0),
                            0, NULL, NULL, on_request, server, MHD_OPTION_URI_LOG_CALLBACK, on_url, NULL,
                            MHD_OPTION_NOTIFY_COMPLETED, on_done, server, MHD_OPTION_NOTIFY_CONNECTION,
                            on_connection, server, MHD_OPTION_ARRAY, items, MHD_OPTION_END);
}

static void free_server(struct jt_http_server *server)
{
    free(server->limit);
    free(server->url);
    free(server);
}

struct jt_http_server *jt_http_start(const char *address, const struct jt_http_options *options,
                                     struct jt_error *err)
{
    char *url;
    unsigned flags = (options->certificate ? JT_LISTEN_TLS : 0) | (options->any_port ? JT_LISTEN_ANY_PORT : 0) |
                     (options->private_only ? JT_LISTEN_PRIVATE : 0);
    int fd = jt_http_listen(address, options->setting, flags, &url, err);
    if (fd < 0)
        return NULL;
    struct jt_http_server *server = jt_alloc(1, sizeof *server);
    server->url = url;
    server->options = *options;
    server->limit = jt_connection_limit_new(options->connections_max);
    server->daemon = start_daemon(server, fd);
    if (server->daemon)
        return server;
    jt_fail(err, EIO, "cannot start the HTTP server on %s", address);
    if (options->certificate)
        jt_hint(err, "Check that tls_certificate and tls_key are PEM and belong together, with no passphrase.");
    free_server(server);
    return NULL;
}

const char *jt_http_url(const struct jt_http_server *server)
{
    return server->url;
}

void jt_http_stop(struct jt_http_server *server)
{
    if (!server)
        return;
    MHD_stop_daemon(server->daemon);
    if (server->options.setting == JT_SET_SOCKET)
        unlink(jt_text_after(server->url, "unix:"));
    free_server(server);
}

static void refuse_all(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    (void)context, (void)request;
    jt_http_problem(reply, 503, "this server only checks its settings", "");
}

int jt_http_try(const struct jt_settings *settings, enum jt_setting setting, bool with_tls, bool private_only,
                struct jt_error *err)
{
    if (!settings->text[setting])
        return 0;
    struct jt_http_tls tls = { 0 };
    struct jt_http_server *server = NULL;
    if (!with_tls || jt_http_tls_read(&tls, settings, err) == 0) {
        const struct jt_http_options options = {
            .handler = refuse_all,
            .setting = setting,
            .connections_max = 1,
            .idle_seconds = 1,
            .certificate = tls.certificate.data,
            .key = tls.key.data,
            .any_port = true,
            .private_only = private_only,
        };
        server = jt_http_start(settings->text[setting], &options, err);
    }
    int result = server ? 0 : -1;
    jt_http_stop(server);
    jt_http_tls_free(&tls);
    return result;
}
