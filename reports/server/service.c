#include "reports/server/service.h"

#include <errno.h>
#include <stdio.h>

#include "lib/http/exposition.h"

#define READINESS_CHECKS "readiness checks" /* their label in the rate limit */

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
