/* Takes the records that collectors post. Each connection's thread commits its own, and only then answers, so
 * neither a slow sacct nor deriving runs holds a collector up. */
#include <errno.h>
#include <pthread.h>

#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/db/pool.h"
#include "lib/http/server.h"
#include "lib/net/secret.h"
#include "record/record.h"

/* A client has only seconds to show a key. A collector may stay for longer than the longest ship_interval. */
enum { CONNECTIONS_MAX = 8192, ANONYMOUS_SECONDS = 10, COLLECTOR_SECONDS = 660 };

struct listener {
    struct jt_cluster_keys keys;
    struct jt_http_tls tls;
    struct jt_db_pool *pool;
    struct jt_http_server *server;
    pthread_mutex_t mutex; /* guards the complaints */
    struct jt_complaint wrong_keys, outage, refusals;
};

static void complain(struct listener *listener, struct jt_complaint *complaint, const struct jt_error *err)
{
    pthread_mutex_lock(&listener->mutex);
    if (err)
        jt_complain(complaint, err);
    else
        jt_complaint_over(complaint, "posted records are stored again");
    pthread_mutex_unlock(&listener->mutex);
}

static void admit(void *state, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct listener *listener = state;
    const char *header = jt_http_header(request, "Authorization");
    const char *key = header ? jt_text_after(header, "Bearer ") : NULL;
    if (!key || !jt_cluster_keys_match(&listener->keys, key)) {
        struct jt_error err;
        jt_fail(&err, EACCES, "a request from %s came without the cluster key", jt_http_peer(request).text);
        jt_hint(&err, "If that is a collector, give it the key in cluster_key_file.");
        complain(listener, &listener->wrong_keys, &err);
        jt_http_set(reply, "WWW-Authenticate", "Bearer");
        jt_http_problem(reply, 401, "the cluster key is missing or wrong", "");
    } else if (!jt_text_equal(request->path, JT_POST_PATH)) {
        jt_http_problem(reply, 404, "records go to " JT_POST_PATH, "");
    } else if (!jt_text_equal(request->method, "POST")) {
        jt_http_set(reply, "Allow", "POST");
        jt_http_problem(reply, 405, "records must be posted", "");
    }
}

static int store(struct listener *listener, const struct jt_buffer *body, const char *place, struct jt_error *err)
{
    struct jt_db *db = jt_db_pool_take(listener->pool, err);
    if (!db)
        return -1;
    jt_auto(jt_batch) batch = { 0 };
    jt_batch_add_records(&batch, body->data, body->size, &(struct jt_channel){ .place = place, .cluster = true });
    int set_aside = jt_batch_store(&batch, db, err);
    jt_db_pool_give(listener->pool, db);
    return set_aside;
}

static void take(void *state, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct listener *listener = state;
    struct jt_error err;
    jt_autofree char *place = jt_format("a post from %s", jt_http_peer(request).text);
    int set_aside = store(listener, request->body, place, &err);
    if (set_aside >= 0) {
        complain(listener, &listener->outage, NULL);
        reply->status = 200;
        jt_http_set(reply, "Content-Type", "application/json");
        jt_buffer_printf(&reply->body, "{\"" JT_POST_RECEIPT "\": %zu, \"set_aside\": %d}\n", request->body->size,
                         set_aside);
    } else {
        bool permanent = err.errnum == ERANGE;
        jt_wrap(&err, "cannot store %s", place);
        complain(listener, permanent ? &listener->refusals : &listener->outage, &err);
        jt_http_problem(reply, permanent ? 422 : 503, "the database did not take the records", "");
    }
}

static void close_listener(void *state)
{
    struct listener *listener = state;
    jt_http_stop(listener->server);
    jt_db_pool_free(listener->pool);
    jt_http_tls_free(&listener->tls);
}

static int open_listener(void *state, const struct jt_settings *settings, bool once, struct jt_error *err)
{
    struct listener *listener = state;
    *listener = (struct listener){ .pool = jt_db_pool_new(settings, (struct jt_pool_terms){ .size = 8 }),
                                   .mutex = PTHREAD_MUTEX_INITIALIZER };
    if (once) /* posts have no end to read to, and the service may hold the port */
        return 0;
    if (jt_cluster_keys_read(settings->text[JT_SET_CLUSTER_KEY_FILE], &listener->keys, err) < 0 ||
        jt_http_tls_read(&listener->tls, settings, err) < 0)
        return -1;
    const struct jt_http_options options = {
        .handler = take,
        .gate = admit,
        .context = listener,
        .setting = JT_SET_INGEST_LISTEN,
        .body_max = JT_POST_MAX,
        .binary = true,
        .connections_max = jt_http_allow_connections(CONNECTIONS_MAX),
        .idle_seconds = ANONYMOUS_SECONDS,
        .idle_seconds_past_gate = COLLECTOR_SECONDS,
        .certificate = listener->tls.certificate.data,
        .key = listener->tls.key.data,
        .private_only = true,
    };
    listener->server = jt_http_start(settings->text[JT_SET_INGEST_LISTEN], &options, err);
    if (!listener->server)
        return -1;
    jt_log("taking records from up to %u collectors at %s", options.connections_max, jt_http_url(listener->server));
    return 0;
}

const struct jt_source jt_http_source = { JT_SET_INGEST_LISTEN, sizeof(struct listener), open_listener, NULL,
                                          close_listener };
