#include "ingest/monitor.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/pool.h"
#include "lib/db/site.h"
#include "lib/http/exposition.h"
#include "lib/http/server.h"
#include "model/run/silent_nodes.h"

#define PREFIX "jobtally_ingest_"

extern const char jt_sql_backlog[];

struct jt_monitor {
    struct jt_db_pool *pool;
    struct jt_http_server *server;
    atomic_bool working;
    _Atomic int64_t caught_up_us;
};

static void expose_backlog(struct jt_buffer *out, json_t *backlog)
{
    static const struct {
        const char *key, *name, *help;
    } gauges[] = {
        { "unsettled", PREFIX "unsettled_jobs", "Jobs whose new facts are due to be derived." },
        { "failing", PREFIX "failing_jobs", "Jobs whose facts could not be derived." },
        { "set_aside", PREFIX "set_aside_records", "Records that could not be used, and were kept." },
        { "missed", PREFIX "missed_offsets", "Messages that Kafka removed before they were read." },
        { "partitions", PREFIX "uncompacted_partitions", "Closed partitions of chunks that are still there." },
        { "delivery", PREFIX "delivery_lag_seconds", "How long news of the latest job took from its node." },
    };
    for (size_t i = 0; i < JT_COUNT(gauges); i++)
        jt_expose_gauge(out, gauges[i].name, gauges[i].help, jt_number_at(backlog, gauges[i].key));
    const char *name;
    json_t *lag;
    jt_expose_family(out, PREFIX "source_lag_seconds", "gauge", "How far back the next call of sacct must start.");
    json_object_foreach (json_object_get(backlog, "sources"), name, lag)
        jt_expose_value(out, PREFIX "source_lag_seconds", "source", name, jt_number_at(lag, ""));
}

/* What the database cannot tell is left out, since it is not zero. */
static void expose(struct jt_monitor *monitor, struct jt_buffer *out)
{
    struct jt_error err;
    struct jt_db *db = jt_db_pool_take(monitor->pool, &err);
    json_auto_t *backlog = db ? jt_db_row(db, jt_sql_backlog, JT_NO_PARAMS, &err) : NULL;
    int64_t since = jt_now_ms() - JT_SILENT_AFTER;
    json_auto_t *runs = backlog ? jt_site_running_jobs(db, since, &err) : NULL;
    json_auto_t *silent = runs ? jt_silent_nodes(runs, since) : NULL;
    if (db)
        jt_db_pool_give(monitor->pool, db);
    jt_expose_gauge(out, PREFIX "lag_seconds", "Time since every source was read to its end and derived.",
                    (double)(g_get_monotonic_time() - monitor->caught_up_us) / G_USEC_PER_SEC);
    jt_expose_gauge(out, PREFIX "database_up", "Whether the database answered this scrape.", silent != NULL);
    jt_expose_gauge(out, PREFIX "silent_nodes", "Nodes that hold a running job and send no samples.",
                    silent ? (double)json_array_size(silent) : NAN);
    expose_backlog(out, backlog);
}

static void handle(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct jt_monitor *monitor = context;
    bool readiness = jt_text_equal(request->path, "/readyz");
    if (!jt_text_equal(request->method, "GET") && !jt_text_equal(request->method, "HEAD")) {
        jt_http_set(reply, "Allow", "GET, HEAD");
        jt_http_problem(reply, 405, "this address is only for reading", "");
    } else if (jt_text_equal(request->path, "/metrics")) {
        jt_http_send(reply, 200, JT_EXPOSITION_TYPE, "");
        expose(monitor, &reply->body);
    } else if (readiness && !monitor->working) {
        jt_http_problem(reply, 503, "records are not being stored", "");
    } else if (readiness || jt_text_equal(request->path, "/healthz")) {
        jt_http_send(reply, 200, "application/json", "{\"status\": \"ok\"}\n");
    } else {
        jt_http_problem(reply, 404, "there is only /metrics, /healthz and /readyz here", "");
    }
}

struct jt_monitor *jt_monitor_start(const struct jt_settings *settings, struct jt_error *err)
{
    const struct jt_pool_terms terms = { .size = 1, .wait_ms = 30 * JT_SECOND, .statement_ms = 30 * JT_SECOND };
    struct jt_monitor *monitor = jt_alloc(1, sizeof *monitor);
    *monitor = (struct jt_monitor){ jt_db_pool_new(settings, terms), .caught_up_us = g_get_monotonic_time() };
    const struct jt_http_options options = { .handler = handle,
                                             .context = monitor,
                                             .setting = JT_SET_METRICS_LISTEN,
                                             .connections_max = 16,
                                             .idle_seconds = 30,
                                             .makes_room = true };
    monitor->server = jt_http_start(settings->text[JT_SET_METRICS_LISTEN], &options, err);
    if (!monitor->server) {
        jt_monitor_stop(monitor);
        return NULL;
    }
    jt_log("metrics are at %smetrics", jt_http_url(monitor->server));
    return monitor;
}

void jt_monitor_turn(struct jt_monitor *monitor, bool worked, bool caught_up)
{
    if (!monitor)
        return;
    monitor->working = worked;
    if (caught_up)
        monitor->caught_up_us = g_get_monotonic_time();
}

void jt_monitor_stop(struct jt_monitor *monitor)
{
    if (!monitor)
        return;
    jt_http_stop(monitor->server);
    jt_db_pool_free(monitor->pool);
    free(monitor);
}
