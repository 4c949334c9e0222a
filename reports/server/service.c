#include "reports/server/service.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/site.h"
#include "lib/http/connection_limit.h"
#include "lib/http/exposition.h"
#include "lib/program/lifecycle.h"
#include "reports/server/auth/identify.h"
#include "reports/server/auth/lookup_limit.h"

enum { BODY_MAX = 4096, IDLE_SECONDS = 30, POOL_SIZE = 16 };
/* With the admins' places and the long tasks, these leave two of the pool's connections to quick questions. */
enum { ORDINARY_PLACES = 4, HEAVY_PLACES_MAX = 2 };
#define READINESS_CHECKS "readiness checks" /* their label in the rate limit */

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
    service->queue = jt_fair_queue_new(ORDINARY_PLACES, MIN(half_of_cpus, HEAVY_PLACES_MAX), half_of_cpus);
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

static const int64_t bucket_ms[JT_DURATION_BUCKETS - 1] = { 2, 10, 50, 250, 1000, 5000, 30000, 120000 };

static int alive(struct jt_call *call, struct jt_error *err)
{
    json_auto_t *status = json_pack("{ss}", "status", "ok");
    return jt_call_send_json(call, status, err);
}

/* Anyone may ask, so past the request rate the last result is given again. */
static int ready(struct jt_call *call, struct jt_error *err)
{
    struct jt_service *service = call->service;
    if (jt_rate_limit_check(service->rate_limit, READINESS_CHECKS, err) < 0) {
        if (!service->was_ready)
            return jt_fail(err, ECONNREFUSED, "the database did not answer the last check");
        return alive(call, err);
    }
    jt_rate_limit_count(service->rate_limit, READINESS_CHECKS);
    bool is_ready = jt_call_db(call, err) && jt_db_do(call->db, "SELECT FROM site", JT_NO_PARAMS, err) == 0;
    service->was_ready = is_ready;
    return is_ready ? alive(call, err) : -1;
}

void jt_service_count_duration(struct jt_service *service, int64_t us)
{
    size_t i = 0;
    while (i < JT_DURATION_BUCKETS - 1 && us > bucket_ms[i] * 1000)
        i++;
    service->durations[i]++;
    service->duration_us += (uint64_t)us;
}

#define REPLIES "jobtally_serve_replies_total"
#define DURATION "jobtally_serve_request_duration_seconds"

static int metrics(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    struct jt_service *service = call->service;
    struct jt_buffer *out = &call->reply->body;
    char label[24];
    jt_http_send(call->reply, 200, JT_EXPOSITION_TYPE, "");
    jt_expose_gauge(out, "jobtally_serve_start_time_seconds", "When the service started.",
                    (double)service->started_at / JT_SECOND);
    jt_expose_family(out, REPLIES, "counter", "Replies, by HTTP status.");
    for (int status = 0; status < JT_STATUS_END; status++)
        if (service->replies[status] || status == 200 || status == 429 || status == 503) {
            snprintf(label, sizeof label, "%d", status);
            jt_expose_value(out, REPLIES, "code", label, (double)service->replies[status]);
        }
    jt_expose_family(out, DURATION, "histogram", "Time from a request's arrival to the start of its reply.");
    double count = 0;
    for (size_t i = 0; i < JT_DURATION_BUCKETS; i++) {
        bool last = i == JT_DURATION_BUCKETS - 1;
        snprintf(label, sizeof label, "%g", last ? 0 : (double)bucket_ms[i] / JT_SECOND);
        count += (double)service->durations[i];
        jt_expose_value(out, DURATION "_bucket", "le", last ? "+Inf" : label, count);
    }
    jt_expose_value(out, DURATION "_sum", NULL, NULL, (double)service->duration_us / G_USEC_PER_SEC);
    jt_expose_value(out, DURATION "_count", NULL, NULL, count);
    return 0;
}

/* These tell nothing about jobs or people. */
const struct jt_route jt_health_routes[] = {
    { "/healthz", NULL, "Whether the process answers", JT_FOR_ANYONE, JT_AS_JSON, .handle = alive,
      .schema = "Status", .unmetered = true },
    { "/readyz", NULL, "Whether the database answers too", JT_FOR_ANYONE, JT_AS_JSON, .handle = ready,
      .schema = "Status", .unmetered = true },
    { "/metrics", NULL, "Counters for Prometheus", JT_FOR_ANYONE, JT_AS_TEXT, .handle = metrics,
      .unmetered = true },
    { 0 },
};
