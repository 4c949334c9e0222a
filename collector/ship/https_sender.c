/* Posts to jobtally-ingest, over one connection that is kept open. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/ship/sender.h"
#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/version.h"
#include "lib/net/curl.h"
#include "lib/net/secret.h"
#include "record/record.h"

enum { ANSWER_MAX = 4096, POST_SECONDS = 120, REUSE_SECONDS = 630 };

struct poster {
    struct jt_curl curl;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    char *url;
    size_t size; /* of the message on its way */
    struct jt_buffer answer;
    char cause[CURL_ERROR_SIZE];
    struct jt_complaint outage;
};

static size_t take_answer(char *bytes, size_t one, size_t size, void *state)
{
    (void)one;
    struct jt_buffer *answer = state;
    if (answer->size < ANSWER_MAX)
        jt_buffer_add(answer, bytes, size);
    return size;
}

static void prepare(struct poster *poster, const char *key, const char *ca_file)
{
    const struct jt_curl *curl = &poster->curl;
    jt_autofree char *authorization = jt_format("Authorization: Bearer %s", key);
    const char *headers[] = { authorization, "Content-Type: application/octet-stream", "Expect:" };
    for (size_t i = 0; i < JT_COUNT(headers); i++)
        poster->headers = curl->slist_append(poster->headers, headers[i]);
    poster->multi = curl->multi_init();
    CURL *easy = jt_curl_handle(curl, ca_file, poster->cause);
    poster->easy = easy;
    curl->easy_setopt(easy, CURLOPT_URL, poster->url);
    curl->easy_setopt(easy, CURLOPT_HTTPHEADER, poster->headers);
    curl->easy_setopt(easy, CURLOPT_USERAGENT, "jobtally-collector/" JT_VERSION);
    curl->easy_setopt(easy, CURLOPT_TIMEOUT, (long)POST_SECONDS);
    curl->easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)REUSE_SECONDS);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_answer);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, &poster->answer);
}

static void *open_poster(const struct jt_settings *settings, struct jt_error *err)
{
    const char *base = settings->text[JT_SET_INGEST_URL], *ca_file = settings->text[JT_SET_CA_FILE];
    struct jt_cluster_keys keys;
    struct jt_curl curl;
    if (ca_file && access(ca_file, R_OK) < 0) {
        jt_fail_errno(err, "cannot read ca_file, %s", ca_file);
        return NULL;
    }
    if (jt_cluster_keys_read(settings->text[JT_SET_CLUSTER_KEY_FILE], &keys, err) < 0 ||
        jt_curl_load(&curl, "ingest_url", err) < 0)
        return NULL;
    if (jt_curl_check_url(&curl, "ingest_url", base, "the cluster key", err) < 0) {
        curl.global_cleanup();
        return NULL;
    }
    struct poster *poster = jt_alloc(1, sizeof *poster);
    poster->curl = curl;
    poster->url = jt_format("%.*s" JT_POST_PATH, (int)strlen(base) - jt_text_ends_with(base, "/"), base);
    prepare(poster, keys.text[0], ca_file);
    return poster;
}

static void post(void *state, const void *message, size_t size)
{
    struct poster *poster = state;
    poster->size = size;
    poster->cause[0] = '\0';
    jt_buffer_free(&poster->answer);
    poster->curl.easy_setopt(poster->easy, CURLOPT_POSTFIELDSIZE, (long)size);
    poster->curl.easy_setopt(poster->easy, CURLOPT_POSTFIELDS, message);
    poster->curl.multi_add_handle(poster->multi, poster->easy);
}

/* Any web server may say 200; only ingest gives a receipt. */
static bool has_receipt(const struct poster *poster)
{
    json_auto_t *answer = json_loads(poster->answer.data, 0, NULL);
    return json_integer_value(json_object_get(answer, JT_POST_RECEIPT)) == (json_int_t)poster->size;
}

/* The answer's text is never logged: a server that is not ours might repeat the request in it. */
static enum jt_delivery outcome_of(struct poster *poster, CURLcode code)
{
    long status = 0;
    struct jt_error err;
    poster->curl.easy_getinfo(poster->easy, CURLINFO_RESPONSE_CODE, &status);
    if (!code && status == 200 && has_receipt(poster)) {
        jt_complaint_over(&poster->outage, "ingest takes records again");
        return JT_DELIVERED;
    }
    if (status == 413 || status == 422)
        return JT_REFUSED;
    if (status == 401)
        jt_fail(&err, EACCES, "it does not accept the key in cluster_key_file");
    else if (status == 503)
        jt_fail(&err, EAGAIN, "it cannot store records now; its log says why");
    else if (code)
        jt_fail(&err, EIO, "%s", poster->cause[0] ? poster->cause : poster->curl.easy_strerror(code));
    else
        jt_fail(&err, EIO, "the answer, with status %ld, is no receipt from jobtally-ingest", status);
    jt_wrap(&err, "cannot post to %s", poster->url);
    jt_hint(&err,
            "Check ingest_url and ca_file, and that jobtally-ingest runs. Records wait in the spool meanwhile.");
    jt_complain(&poster->outage, &err);
    return JT_FAILED;
}

static enum jt_delivery await_answer(void *state, int wait_ms)
{
    struct poster *poster = state;
    const struct jt_curl *curl = &poster->curl;
    int running = 0, queued;
    curl->multi_poll(poster->multi, NULL, 0, wait_ms, NULL);
    curl->multi_perform(poster->multi, &running);
    if (running)
        return JT_PENDING;
    const CURLMsg *done = curl->multi_info_read(poster->multi, &queued);
    enum jt_delivery outcome = outcome_of(poster, done ? done->data.result : CURLE_FAILED_INIT);
    curl->multi_remove_handle(poster->multi, poster->easy);
    return outcome;
}

static void close_poster(void *state)
{
    struct poster *poster = state;
    poster->curl.multi_remove_handle(poster->multi, poster->easy);
    poster->curl.easy_cleanup(poster->easy);
    poster->curl.multi_cleanup(poster->multi);
    poster->curl.slist_free_all(poster->headers);
    poster->curl.global_cleanup();
    jt_buffer_free(&poster->answer);
    free(poster->url);
    free(poster);
}

const struct jt_sender jt_https_sender = { JT_SET_INGEST_URL, open_poster, post, await_answer, close_poster };
