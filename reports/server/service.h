/* service.h: the state that the server's parts share, and the routes that report on it. */
#pragma once

#include <stdatomic.h>

#include "lib/base/log.h"
#include "lib/db/pool.h"
#include "reports/server/rate_limit.h"
#include "reports/server/route.h"

#define JT_QUEUE_WAIT (10 * JT_SECOND) /* for a slot of the caller's, and for a connection to the database */
enum { JT_LONG_TASK_FACTOR = 20, JT_DURATION_BUCKETS = 9, JT_STATUS_END = 600, JT_LARGE_REQUESTS = 1021 };

struct jt_service {
    const struct jt_settings *settings;
    struct jt_db_pool *pool;
    struct jt_auth *auth;
    struct jt_rate_limit *rate_limit;
    struct jt_lookup_limit *lookup_limit;
    struct jt_fair_queue *queue;
    atomic_uint large_requests[JT_LARGE_REQUESTS]; /* the hashes of some that were large when last answered */
    atomic_bool was_ready;
    char *base, *openapi;
    struct jt_strings origins; /* sorted */
    GTimeZone *zone;           /* held only so that GLib does not read its file for each request */
    int64_t started_at;
    GMutex mutex; /* guards the next two */
    struct jt_complaint outage;
    int64_t quiet_until_us;
    atomic_uint_fast64_t replies[JT_STATUS_END], durations[JT_DURATION_BUCKETS], duration_us;
};

/* Both are a jt_http_handler, whose context is the service. */
void jt_service_dispatch(void *service, const struct jt_http_request *request, struct jt_http_reply *reply);
void jt_service_before_send(void *service, const struct jt_http_request *request, struct jt_http_reply *reply);
void jt_service_count_duration(struct jt_service *service, int64_t us);

/* The OpenAPI document as text, for the caller to free. */
char *jt_openapi(const char *base);
