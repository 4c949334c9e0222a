#include "reports/server/serve.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "lib/http/connection_limit.h"
#include "lib/program/lifecycle.h"
#include "reports/server/auth/identify.h"
#include "reports/server/auth/lookup_limit.h"
#include "reports/server/service.h"

enum { BODY_MAX = 4096, IDLE_SECONDS = 30, POOL_SIZE = 16 };
/* With the admins' places and the long tasks, these leave two of the pool's connections to quick questions. */
enum { ORDINARY_PLACES_MAX = 4, HEAVY_PLACES_MAX = 2 };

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

static int read_origins(struct jt_strings *origins, const char *list, struct jt_error *err)
{
    jt_strings_split(origins, list, ", ");
    jt_strings_sort_unique(origins);
    for (size_t i = 0; i < origins->count; i++)
        if (!g_regex_match_simple("^https?://[][a-z0-9.:-]+\\z", origins->items[i], G_REGEX_RAW, 0)) {
            jt_fail(err, EINVAL, "cors_origins has \"%s\", which is not an origin", origins->items[i]);
            return jt_hint(err, "Write each in lower case and without a path, as in https://portal.example.org.");
        }
    return 0;
}

static int open_service(struct jt_service *service, struct jt_http_tls *tls, struct jt_error *err)
{
    const struct jt_settings *settings = service->settings;
    const struct jt_pool_terms terms = { POOL_SIZE, JT_QUEUE_WAIT, settings->number[JT_SET_QUERY_TIMEOUT],
                                         .keeps_plans = true, .is_serial = true };
    service->pool = jt_db_pool_new(settings, terms);
    service->rate_limit = jt_rate_limit_new(settings->number[JT_SET_REQUEST_RATE],
                                            (unsigned)settings->number[JT_SET_CONNECTION_LIMIT] / 2);
    service->lookup_limit = jt_lookup_limit_new();
    unsigned half_of_cpus = MAX(g_get_num_processors() / 2, 1);
    service->queue = jt_fair_queue_new(MIN(2 * half_of_cpus, ORDINARY_PLACES_MAX),
                                       MIN(half_of_cpus, HEAVY_PLACES_MAX), half_of_cpus);
    service->base = base_path(settings->text[JT_SET_PUBLIC_URL], err);
    if (!service->base || read_origins(&service->origins, settings->text[JT_SET_CORS_ORIGINS], err) < 0 ||
        jt_http_tls_read(tls, settings, err) < 0)
        return -1;
    service->auth = jt_auth_open(settings, err);
    if (!service->auth)
        return -1;
    service->openapi = jt_openapi(service->base);
    struct jt_db *db = jt_db_pool_take(service->pool, err); /* so that a wrong setting fails at the start */
    if (!db)
        return -1;
    service->zone = jt_site_zone(db, err);
    jt_db_pool_give(service->pool, db);
    return service->zone ? 0 : -1;
}

static void close_service(struct jt_service *service)
{
    g_clear_pointer(&service->zone, g_time_zone_unref);
    jt_auth_close(service->auth);
    jt_rate_limit_free(service->rate_limit);
    jt_lookup_limit_free(service->lookup_limit);
    jt_fair_queue_free(service->queue);
    jt_db_pool_free(service->pool);
    jt_strings_free(&service->origins);
    free(service->openapi);
    free(service->base);
}

static struct jt_http_server *listen_on(enum jt_setting setting, struct jt_service *service,
                                        const struct jt_http_tls *tls, struct jt_error *err)
{
    /* There may be two addresses, and each takes some more than its limit in order to refuse them. */
    unsigned wanted = (unsigned)service->settings->number[JT_SET_CONNECTION_LIMIT];
    unsigned fitting = jt_http_allow_connections(2 * (wanted + JT_CONNECTION_SLACK)) / 2;
    const struct jt_http_options options = {
        .handler = jt_service_dispatch,
        .before_send = jt_service_before_send,
        .context = service,
        .setting = setting,
        .body_max = BODY_MAX,
        .connections_max = MAX(fitting, JT_CONNECTION_SLACK + 1) - JT_CONNECTION_SLACK,
        .idle_seconds = IDLE_SECONDS,
        .makes_room = true,
        .certificate = tls->certificate.data,
        .key = tls->key.data,
    };
    if (options.connections_max < wanted)
        jt_log("the limit on open files leaves room for only %u connections", options.connections_max);
    return jt_http_start(service->settings->text[setting], &options, err);
}

static int listen_until_stopped(struct jt_service *service, const struct jt_http_tls *tls, struct jt_error *err)
{
    struct jt_http_server *port = listen_on(JT_SET_LISTEN, service, tls, err), *local = NULL;
    if (!port)
        return -1;
    if (service->settings->text[JT_SET_SOCKET]) {
        local = listen_on(JT_SET_SOCKET, service, &(struct jt_http_tls){ 0 }, err);
        if (!local) {
            jt_http_stop(port);
            return -1;
        }
    }
    jt_log("serving on %s%s%s", jt_http_url(port), local ? " and " : "", local ? jt_http_url(local) : "");
    while (!jt_lifecycle_wait(-1, -1))
        ;
    jt_fair_queue_close(service->queue);
    jt_http_stop(port);
    jt_http_stop(local);
    return 0;
}

/* By default, glibc raises its thresholds as large blocks are freed, and its fast bins keep a thread's heap from
 * shrinking. Each thread's heap would then stay as large as its largest answer. */
static void give_freed_memory_back(void)
{
    enum { KEPT = 1 << 20 };
    mallopt(M_MXFAST, 0);
    mallopt(M_MMAP_THRESHOLD, KEPT);
    mallopt(M_TRIM_THRESHOLD, KEPT);
}

int jt_serve(const struct jt_settings *settings, struct jt_error *err)
{
    give_freed_memory_back();
    struct jt_service service = { .settings = settings, .started_at = jt_now_ms() };
    jt_auto(jt_http_tls) tls = { 0 };
    int result = open_service(&service, &tls, err) < 0 ? -1 : listen_until_stopped(&service, &tls, err);
    close_service(&service);
    return result;
}
