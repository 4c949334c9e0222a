/* What a server needs before it starts: a socket, a certificate, and enough descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/http/parts.h"
#include "record/posting.h"

static struct addrinfo *resolve(const char *address, const char *key, bool any_port, struct jt_error *err)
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
    int code =
        getaddrinfo(host, any_port ? "0" : colon + 1, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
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
        return jt_hint(err, "Check that its directory exists and is yours, and that no other server has it.");
    }
    *url = jt_format("unix:%s", path);
    return fd;
}

int jt_http_listen(const char *address, const struct jt_http_options *options, char **url, struct jt_error *err)
{
    if (options->setting == JT_SET_SOCKET)
        return open_unix_socket(address, url, err);
    const char *key = jt_setting_catalogue[options->setting].key;
    struct addrinfo *found = resolve(address, key, options->any_port, err);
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
                options->setting == JT_SET_LISTEN          ? ""
                : options->setting == JT_SET_INGEST_LISTEN ? "ingest-"
                                                           : "metrics-");
        jt_close(fd);
        fd = -1;
    } else {
        *url = jt_format(found->ai_family == AF_INET6 ? "%s://[%s]:%s/" : "%s://%s:%s/",
                         options->certificate ? "https" : "http", host, port);
    }
    freeaddrinfo(found);
    return fd;
}

int jt_http_tls_read(struct jt_http_tls *tls, const struct jt_settings *settings, struct jt_error *err)
{
    const char *certificate = settings->text[JT_SET_TLS_CERTIFICATE], *key = settings->text[JT_SET_TLS_KEY];
    if (!certificate != !key)
        return jt_fail(err, EINVAL, "tls_certificate and tls_key must be set together");
    if (!certificate)
        return 0;
    if (jt_file_read(AT_FDCWD, certificate, JT_MIB, &tls->certificate, err) < 0)
        return -1;
    return jt_secret_read(key, S_IRWXO, &tls->key, err); /* a group such as ssl-cert is the custom */
}

void jt_http_tls_free(struct jt_http_tls *tls)
{
    jt_buffer_free(&tls->certificate);
    jt_buffer_free(&tls->key);
}

unsigned jt_http_allow_connections(unsigned wanted)
{
    enum { OTHER_DESCRIPTORS = 128 };
    struct rlimit limit = { 1024, 1024 };
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    if (limit.rlim_max >= wanted + OTHER_DESCRIPTORS)
        return wanted;
    return (unsigned)jt_max((int64_t)limit.rlim_max - OTHER_DESCRIPTORS, 1);
}
