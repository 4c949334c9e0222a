#include "reports/service/service.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/signals.h"
#include "reports/auth/identify.h"
#include "reports/service/state.h"

/* The path of public_url, without a last slash; or NULL. It is fit for a header and for HTML as it is. */
static char *base_path(const char *url, struct jt_error *err)
{
    if (!url)
        return jt_strdup("");
    if (!g_regex_match_simple("^https?://[][\\w.:-]+(/[\\w.~-]+)*/?$", url, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY,
                              0)) {
        jt_fail(err, EINVAL, "public_url = \"%s\" is not a plain web address", url);
        jt_hint(err, "Use, for example, https://hpc.example.org/jobtally/.");
        return NULL;
    }
    const char *path = strchrnul(strstr(url, "//") + 2, '/');
    return jt_format("%.*s", (int)strlen(path) - jt_text_ends_with(path, "/"), path);
}

static int open_service(struct jt_service *service, struct jt_error *err)
{
    if (!(service->base = base_path(service->settings->text[JT_SET_PUBLIC_URL], err)) ||
        !(service->auth = jt_auth_open(service->settings, err)))
        return -1;
    struct jt_db *db = jt_db_pool_take(service->pool, err); /* a wrong setting should show now */
    if (db)
        jt_db_pool_give(service->pool, db);
    return db ? 0 : -1;
}

int jt_serve(const struct jt_settings *settings, int stop_fd, struct jt_error *err)
{
    struct jt_service service = { .settings = settings, .pool = jt_db_pool_new(settings) };
    const char *addresses[] = { settings->text[JT_SET_SOCKET], settings->text[JT_SET_LISTEN] };
    struct jt_http_server *servers[JT_COUNT(addresses)] = { 0 };
    int result = open_service(&service, err);
    for (size_t i = 0; result == 0 && i < JT_COUNT(servers); i++)
        if (addresses[i] && !(servers[i] = jt_http_start(addresses[i], jt_service_dispatch, &service, err)))
            result = -1;
    if (result == 0)
        jt_log("serving on %s%s%s", jt_http_url(servers[1]), servers[0] ? " and " : "",
               servers[0] ? jt_http_url(servers[0]) : "");
    while (result == 0 && !jt_readable_within(stop_fd, -1))
        ;
    for (size_t i = 0; i < JT_COUNT(servers); i++)
        if (servers[i])
            jt_http_stop(servers[i]);
    jt_auth_close(service.auth);
    jt_db_pool_free(service.pool);
    free(service.base);
    return result;
}
