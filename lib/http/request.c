#include "lib/http/request.h"

#include <netdb.h>
#include <strings.h>

struct jt_short_text jt_http_peer(const struct jt_http_request *request)
{
    struct jt_short_text name = { "an unknown address" };
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    if (info && info->client_addr && info->client_addr->sa_family != AF_UNIX)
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

struct header_count {
    const char *name;
    unsigned count;
};

static enum MHD_Result count_header(void *state, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind, (void)value;
    struct header_count *header_count = state;
    header_count->count += strcasecmp(name, header_count->name) == 0;
    return MHD_YES;
}

bool jt_http_header_repeats(const struct jt_http_request *request, const char *name)
{
    struct header_count header_count = { name };
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, count_header, &header_count);
    return header_count.count > 1;
}

const char *jt_http_cookie(const struct jt_http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_COOKIE_KIND, name);
}
