/* Takes the records that collectors post. Each connection's thread commits its own, and only then answers, so
 * neither a slow sacct nor a long settling holds a collector up. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/db/pool.h"
#include "common/file.h"
#include "common/http/server.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/posting.h"
#include "common/units.h"
#include "ingest/batch.h"
#include "ingest/source.h"

/* A stranger has seconds to show a key. A collector may stay for longer than the longest ship_interval. */
enum { CONNECTIONS_MAX = 8192, STRANGER_SECONDS = 10, COLLECTOR_SECONDS = 660 };

struct listener {
    struct jt_cluster_keys keys;
    struct jt_buffer certificate, tls_key;
    struct jt_db_pool *pool;
    struct jt_http_server *server;
    pthread_mutex_t mutex; /* guards the complaints */
    struct jt_complaint strangers, outage, refusals;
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
        complain(listener, &listener->strangers, &err);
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
    struct jt_batch batch = { 0 };
    jt_batch_add_records(&batch, body->data, body->size, &(struct jt_channel){ .place = place, .cluster = true });
    int set_aside = jt_batch_store(&batch, db, err);
    jt_batch_free(&batch);
    jt_db_pool_give(listener->pool, db);
    return set_aside;
}

static void take(void *state, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    struct listener *listener = state;
    struct jt_error err;
    char *place = jt_format("a post from %s", jt_http_peer(request).text);
    int set_aside = store(listener, request->body, place, &err);
    if (set_aside >= 0) {
        complain(listener, &listener->outage, NULL);
        reply->status = 200;
        jt_http_set(reply, "Content-Type", "application/json");
        jt_buffer_printf(&reply->body, "{\"" JT_POST_RECEIPT "\": %zu, \"set_aside\": %d}\n", request->body->size,
                         set_aside);
    } else {
        bool for_good = err.errnum == ERANGE;
        jt_wrap(&err, "cannot store %s", place);
        complain(listener, for_good ? &listener->refusals : &listener->outage, &err);
        jt_http_problem(reply, for_good ? 422 : 503, "the database did not take the records", "");
    }
    free(place);
}

static int read_tls(struct listener *listener, const struct jt_settings *settings, struct jt_error *err)
{
    const char *certificate = settings->text[JT_SET_TLS_CERTIFICATE], *key = settings->text[JT_SET_TLS_KEY];
    if (!certificate != !key)
        return jt_fail(err, EINVAL, "tls_certificate and tls_key must be set together");
    if (!certificate)
        return 0;
    if (jt_file_read(AT_FDCWD, certificate, JT_MIB, &listener->certificate, err) < 0)
        return -1;
    return jt_secret_read(key, S_IRWXO, &listener->tls_key, err); /* a group such as ssl-cert is the custom */
}

static unsigned allow_connections(void)
{
    enum { OTHER_DESCRIPTORS = 128 };
    struct rlimit limit = { 1024, 1024 };
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    if (limit.rlim_max >= CONNECTIONS_MAX + OTHER_DESCRIPTORS)
        return CONNECTIONS_MAX;
    return (unsigned)jt_max((int64_t)limit.rlim_max - OTHER_DESCRIPTORS, 1);
}

static void close_listener(void *state)
{
    struct listener *listener = state;
    if (listener->server)
        jt_http_stop(listener->server);
    jt_db_pool_free(listener->pool);
    jt_buffer_free(&listener->certificate);
    jt_buffer_free(&listener->tls_key);
    free(listener);
}

static void *open_listener(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    struct listener *listener = jt_alloc(1, sizeof *listener);
    *listener = (struct listener){ .pool = jt_db_pool_new(settings), .mutex = PTHREAD_MUTEX_INITIALIZER };
    if (once) /* posts have no end to read to, and the service may hold the port */
        return listener;
    if (jt_cluster_keys_read(settings->text[JT_SET_CLUSTER_KEY_FILE], &listener->keys, err) == 0 &&
        read_tls(listener, settings, err) == 0) {
        const struct jt_http_options options = {
            .handler = take,
            .gate = admit,
            .context = listener,
            .setting = JT_SET_INGEST_LISTEN,
            .body_max = JT_POST_MAX,
            .binary = true,
            .connections_max = allow_connections(),
            .idle_seconds = STRANGER_SECONDS,
            .idle_seconds_past_gate = COLLECTOR_SECONDS,
            .certificate = listener->certificate.data,
            .key = listener->tls_key.data,
            .private_only = true,
        };
        if ((listener->server = jt_http_start_with(settings->text[JT_SET_INGEST_LISTEN], &options, err))) {
            jt_log("taking records from up to %u collectors at %s", options.connections_max,
                   jt_http_url(listener->server));
            return listener;
        }
    }
    close_listener(listener);
    return NULL;
}

const struct jt_source jt_http_source = { JT_SET_INGEST_LISTEN, open_listener, NULL, close_listener };
