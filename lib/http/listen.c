#include "lib/http/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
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
#include "lib/net/secret.h"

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
    g_autofree char *host = jt_format("%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    struct addrinfo *found = NULL;
    int code =
        getaddrinfo(host, any_port ? "0" : colon + 1, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (code)
        jt_fail(err, ENOENT, "cannot listen on %s: %s", address, gai_strerror(code));
    return code ? NULL : found;
}

static bool is_loopback(const struct addrinfo *found)
{
    char host[NI_MAXHOST] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    return jt_is_loopback(host);
}

/* Anyone may connect, since the kernel says who they are. A socket that nobody answers on was left by a crash. */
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

int jt_http_listen(const char *address, enum jt_setting setting, unsigned flags, char **url, struct jt_error *err)
{
    if (setting == JT_SET_SOCKET)
        return open_unix_socket(address, url, err);
    const char *key = jt_setting_catalogue[setting].key;
    struct addrinfo *found = resolve(address, key, flags & JT_LISTEN_ANY_PORT, err);
    if (!found)
        return -1;
    if (flags & JT_LISTEN_PRIVATE && !(flags & JT_LISTEN_TLS) && !is_loopback(found)) {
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
        g_autofree char *flag = g_strdelimit(g_strdup(key), "_", '-');
        jt_hint(err, "Choose another address with --%s HOST:PORT.", flag);
        jt_close(fd);
        fd = -1;
    } else {
        *url = jt_format(found->ai_family == AF_INET6 ? "%s://[%s]:%s/" : "%s://%s:%s/",
                         flags & JT_LISTEN_TLS ? "https" : "http", host, port);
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
