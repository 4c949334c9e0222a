#include "common/http/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/posting.h"
#include "common/units.h"

enum { CONNECTIONS_MAX = 512, IDLE_SECONDS = 30, BODY_MAX = 4096 };

struct jt_http_server {
    struct MHD_Daemon *daemon;
    char *url;
    struct jt_http_options options;
};

struct jt_short_text jt_http_peer(const struct jt_http_request *request)
{
    struct jt_short_text name = { "an unknown address" };
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    if (info)
        getnameinfo(info->client_addr,
                    info->client_addr->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                             : sizeof(struct sockaddr_in),
                    name.text, sizeof name.text, NULL, 0, NI_NUMERICHOST);
    return name;
}

bool jt_http_peer_credentials(const struct jt_http_request *request, struct ucred *peer)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    int domain = AF_UNSPEC;
    return info &&
           getsockopt(info->connect_fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof domain }) == 0 &&
           domain == AF_UNIX &&
           getsockopt(info->connect_fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){ sizeof *peer }) == 0;
}

bool jt_http_is_tls(const struct jt_http_request *request)
{
    return MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION) != NULL;
}

const char *jt_http_header(const struct jt_http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *jt_http_cookie(const struct jt_http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_COOKIE_KIND, name);
}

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
    jt_buffer_free(&reply->body);
    jt_strings_free(&reply->headers);
    *reply = (struct jt_http_reply){ 0 };
}

void jt_http_problem(struct jt_http_reply *reply, unsigned status, const char *detail, const char *hint)
{
    char *joined = jt_format("%s%s%s", detail, *hint ? ". " : "", hint), *valid = jt_text_utf8(joined);
    json_t *problem =
        json_pack("{ss si ss}", "title", MHD_get_reason_phrase_for(status), "status", status, "detail", valid);
    char *text = json_dumps(problem, 0);
    reply->status = status;
    jt_http_set(reply, "Content-Type", "application/problem+json");
    jt_buffer_printf(&reply->body, "%s\n", text);
    free(text);
    json_decref(problem);
    free(valid);
    free(joined);
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct jt_http_reply *reply)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_MUST_COPY);
    enum MHD_Result result = MHD_NO;
    jt_http_set(reply, "Cache-Control", "no-store");
    jt_http_set(reply, "X-Content-Type-Options", "nosniff");
    if (response) {
        for (size_t i = 0; i < reply->headers.count; i += 2)
            MHD_add_response_header(response, reply->headers.items[i], reply->headers.items[i + 1]);
        result = MHD_queue_response(connection, reply->status, response);
        MHD_destroy_response(response);
    }
    jt_http_reply_free(reply);
    return result;
}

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
        for (char *plus = name; (plus = strchr(plus, '+'));)
            *plus = ' ';
        if (value)
            *value++ = '\0';
        add_parameter(form, MHD_POSTDATA_KIND, name, MHD_http_unescape(name), value,
                      value ? MHD_http_unescape(value) : 0);
    }
    jt_strings_free(&pairs);
}

static enum MHD_Result answer(const struct jt_http_server *server, struct jt_http_request request)
{
    struct parameters query = { json_object() }, form = { json_object() };
    struct jt_http_reply reply = { 0 };
    MHD_get_connection_values_n(request.connection, MHD_GET_ARGUMENT_KIND, add_parameter, &query);
    read_form(server->options.binary ? NULL : request.body->data, &form);
    request.query = query.values;
    request.form = form.values;
    if (query.bad || form.bad)
        jt_http_problem(&reply, MHD_HTTP_BAD_REQUEST, "a parameter is given twice, or is not UTF-8 text", "");
    else
        server->options.handler(server->options.context, &request, &reply);
    json_decref(query.values);
    json_decref(form.values);
    return send_reply(request.connection, &reply);
}

static enum MHD_Result on_headers(const struct jt_http_options *options, const struct jt_http_request *request)
{
    const char *length = jt_http_header(request, "Content-Length");
    struct jt_http_reply reply = { 0 };
    if (options->gate)
        options->gate(options->context, request, &reply);
    if (!reply.status && length && jt_parse_count(length) > (int64_t)options->body_max) {
        char *detail = jt_format("the body is larger than the limit of %zu bytes", options->body_max);
        jt_http_problem(&reply, 413, detail, "");
        free(detail);
    }
    if (reply.status)
        return send_reply(request->connection, &reply);
    if (options->gate)
        MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                                  options->idle_seconds_past_gate);
    return MHD_YES;
}

/* Called once for the headers, once per piece of the body, and once more. Replying earlier ends keep-alive. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *piece, size_t *piece_size,
                                  void **state)
{
    (void)version;
    const struct jt_http_options *options = &((struct jt_http_server *)server)->options;
    struct jt_buffer *body = *state;
    struct jt_http_request request = { .method = method, .path = path, .connection = connection, .body = body };
    if (!body) {
        *state = jt_alloc(1, sizeof *body);
        return on_headers(options, &request);
    }
    if (!*piece_size)
        return answer(server, request);
    jt_buffer_add(body, piece, *piece_size);
    *piece_size = 0;
    return body->size <= options->body_max ? MHD_YES : MHD_NO;
}

static void on_done(void *server, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode why)
{
    (void)server, (void)connection, (void)why;
    if (*state)
        jt_buffer_free(*state);
    free(*state);
}

static struct addrinfo *resolve(const char *address, const char *key, struct jt_error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port = colon ? jt_parse_count(colon + 1) : JT_UNKNOWN;
    if (!colon || colon == address || port < 0 || port > 65535) {
        jt_fail(err, EINVAL, "%s = \"%s\" is not HOST:PORT", key, address);
        jt_hint(err, "Use, for example, 127.0.0.1:8642 or [::1]:8642.");
        return NULL;
    }
    int bracket = address[0] == '[' && colon[-1] == ']';
    char *host = jt_format("%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    struct addrinfo *found = NULL;
    int code = getaddrinfo(host, colon + 1, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (code)
        jt_fail(err, ENOENT, "cannot listen on %s: %s", address, gai_strerror(code));
    free(host);
    return code ? NULL : found;
}

static bool is_loopback(const struct addrinfo *found)
{
    char host[NI_MAXHOST] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    return jt_is_loopback(host);
}

/* Anyone may connect, since the kernel says who they are. A socket that nobody answers on is a crash's leavings. */
static int open_unix_socket(const char *path, char **url, struct jt_error *err)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof name.sun_path)
        return jt_fail(err, EINVAL, "the socket's path is longer than %zu bytes: %s", sizeof name.sun_path - 1,
                       path);
    memcpy(name.sun_path, path, strlen(path));
    struct stat old;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lstat(path, &old) == 0 && S_ISSOCK(old.st_mode) && connect(fd, (struct sockaddr *)&name, sizeof name) < 0 &&
        errno == ECONNREFUSED)
        unlink(path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name) < 0 || chmod(path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        jt_fail_errno(err, "cannot listen on %s", path);
        jt_close(fd);
        return jt_hint(err, "Check that its folder exists and is yours, and that no other server has it.");
    }
    *url = jt_format("unix:%s", path);
    return fd;
}

static int open_socket(const char *address, const struct jt_http_options *options, char **url, struct jt_error *err)
{
    if (*address == '/')
        return open_unix_socket(address, url, err);
    const char *key = jt_setting_catalogue[options->setting].key;
    struct addrinfo *found = resolve(address, key, err);
    if (!found)
        return -1;
    if (options->private_only && !options->certificate && !is_loopback(found)) {
        freeaddrinfo(found);
        jt_fail(err, EINVAL, "%s = \"%s\" would take secrets in the clear", key, address);
        return jt_hint(err, "Set tls_certificate and tls_key, or listen on 127.0.0.1 behind a proxy.");
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV)) {
        jt_fail_errno(err, "cannot listen on %s", address);
        jt_hint(err, "Choose another address with --%slisten HOST:PORT.",
                options->setting == JT_SET_LISTEN ? "" : "ingest-");
        jt_close(fd);
        fd = -1;
    } else {
        *url = jt_format(found->ai_family == AF_INET6 ? "%s://[%s]:%s/" : "%s://%s:%s/",
                         options->certificate ? "https" : "http", host, port);
    }
    freeaddrinfo(found);
    return fd;
}

static struct MHD_Daemon *start_daemon(struct jt_http_server *server, int fd)
{
    const struct jt_http_options *options = &server->options;
    struct MHD_OptionItem tls[] = {
        { options->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, (void *)options->certificate },
        { MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->key },
        { MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
        { MHD_OPTION_END },
    };
    json_object_seed(0); /* before there are threads to race for it */
    return MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                                (options->certificate ? MHD_USE_TLS : 0),
                            0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
                            MHD_OPTION_CONNECTION_LIMIT, options->connections_max, MHD_OPTION_CONNECTION_TIMEOUT,
                            options->idle_seconds, MHD_OPTION_NOTIFY_COMPLETED, on_done, NULL, MHD_OPTION_ARRAY,
                            tls, MHD_OPTION_END);
}

struct jt_http_server *jt_http_start_with(const char *address, const struct jt_http_options *options,
                                          struct jt_error *err)
{
    struct jt_http_server *server = jt_alloc(1, sizeof *server);
    server->options = *options;
    int fd = open_socket(address, options, &server->url, err);
    if (fd >= 0) {
        if ((server->daemon = start_daemon(server, fd)))
            return server;
        jt_fail(err, EIO, "cannot start the HTTP server on %s", address);
        if (options->certificate)
            jt_hint(err, "Check that tls_certificate and tls_key are PEM and belong together, with no passphrase.");
    }
    free(server->url);
    free(server);
    return NULL;
}

struct jt_http_server *jt_http_start(const char *address, jt_http_handler *handler, void *context,
                                     struct jt_error *err)
{
    const struct jt_http_options options = { .handler = handler,
                                             .context = context,
                                             .setting = JT_SET_LISTEN,
                                             .body_max = BODY_MAX,
                                             .connections_max = CONNECTIONS_MAX,
                                             .idle_seconds = IDLE_SECONDS };
    return jt_http_start_with(address, &options, err);
}

const char *jt_http_url(const struct jt_http_server *server)
{
    return server->url;
}

void jt_http_stop(struct jt_http_server *server)
{
    MHD_stop_daemon(server->daemon);
    free(server->url);
    free(server);
}
