#include "cli/remote.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "lib/base/version.h"
#include "lib/net/curl.h"
#include "lib/net/secret.h"
#include "reports/server/route.h"

enum { REPLY_MAX = 1 << 30, SILENT_SECONDS = 3660 /* longer than any query_timeout */, WAITS_MAX = 5 };

struct remote {
    const struct jt_settings *settings;
    struct jt_curl curl;
    CURL *easy;
    const char *server;
    struct jt_buffer token, reply;
    char cause[CURL_ERROR_SIZE];
};

bool jt_goes_to_server(const struct jt_invocation *call)
{
    return call->settings.text[JT_SET_SERVER] &&
           (jt_flag(call, "server") || !(jt_flag(call, "database") || jt_flag(call, "home")));
}

static bool is_socket(const struct remote *remote)
{
    return *remote->server == '/';
}

static size_t take_reply(char *bytes, size_t one, size_t size, void *state)
{
    struct jt_buffer *reply = state;
    jt_buffer_add(reply, bytes, one * size);
    return reply->size > REPLY_MAX ? 0 : size;
}

static int read_token(const char *path, struct jt_buffer *token, struct jt_error *err)
{
    if (jt_secret_read(path, S_IRWXG | S_IRWXO, token, err) < 0)
        return -1;
    if (token->size && g_regex_match_simple("^[!-~]+\\z", g_strstrip(token->data), G_REGEX_RAW, 0))
        return 0;
    jt_fail(err, EINVAL, "%s does not hold one token", path);
    return jt_hint(err, "Put in it what this prints: jobtally token create");
}

static int prepare(struct remote *remote, struct jt_error *err)
{
    const struct jt_curl *curl = &remote->curl;
    const char *token_file = remote->settings->text[JT_SET_TOKEN_FILE];
    if ((token_file && read_token(token_file, &remote->token, err) < 0) ||
        (!is_socket(remote) &&
         jt_curl_check_url(curl, "server", remote->server, token_file ? "the token" : NULL, err) < 0))
        return -1;
    CURL *easy = remote->easy = jt_curl_handle(curl, remote->settings->text[JT_SET_CA_FILE], remote->cause);
    curl->easy_setopt(easy, CURLOPT_USERAGENT, "jobtally/" JT_VERSION);
    curl->easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, is_socket(remote) ? remote->server : NULL);
    curl->easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L); /* a name in the path may be ".." */
    curl->easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl->easy_setopt(easy, CURLOPT_TIMEOUT, (long)SILENT_SECONDS);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_reply);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, &remote->reply);
    return 0;
}

static void add_header(const struct remote *remote, struct curl_slist **headers, const char *start,
                       const char *value)
{
    g_autofree char *line = value ? jt_format("%s %s", start, value) : NULL;
    if (line)
        *headers = remote->curl.slist_append(*headers, line);
}

/* Returns the status, or -1. */
static long exchange(struct remote *remote, const struct jt_munged_request *request, struct jt_error *err)
{
    const struct jt_curl *curl = &remote->curl;
    g_autofree char *credential = NULL;
    if (!remote->token.data && !is_socket(remote)) {
        credential = jt_munge_sign(remote->settings->text[JT_SET_MUNGE_SOCKET], request, err);
        if (!credential)
            return jt_hint(
                err, "Check that munged runs here, or set token_file to a file with a token. " JT_NO_MUNGE_HINT);
    }
    struct curl_slist *headers = NULL;
    add_header(remote, &headers, "Authorization: " JT_MUNGE_SCHEME, credential);
    add_header(remote, &headers, "Authorization: Bearer", remote->token.data);
    add_header(remote, &headers, JT_ACTING_HEADER ":", request->acting_for);
    add_header(remote, &headers, "Prefer:", JT_ALL_DIGITS ", " JT_EMPTY_VALUES);
    const char *root = is_socket(remote) ? "http://localhost" : remote->server;
    g_autofree char *target = jt_munged_target(request);
    g_autofree char *url = jt_format("%.*s%s", (int)strlen(root) - jt_text_ends_with(root, "/"), root, target);
    jt_buffer_free(&remote->reply);
    curl->easy_setopt(remote->easy, CURLOPT_URL, url);
    curl->easy_setopt(remote->easy, CURLOPT_HTTPHEADER, headers);
    if (jt_text_equal(request->method, "POST"))
        curl->easy_setopt(remote->easy, CURLOPT_POSTFIELDS, "");
    else
        curl->easy_setopt(remote->easy, CURLOPT_HTTPGET, 1L);
    long status = -1;
    CURLcode code = curl->easy_perform(remote->easy);
    if (code) {
        jt_fail(err, ECONNREFUSED, "cannot reach the server %s: %s", remote->server,
                *remote->cause ? remote->cause : curl->easy_strerror(code));
        jt_hint(err, "Check that jobtally serve runs there, and the server setting (--server, JOBTALLY_SERVER).");
    } else {
        curl->easy_getinfo(remote->easy, CURLINFO_RESPONSE_CODE, &status);
    }
    curl->slist_free_all(headers);
    return status;
}

static void explain(const struct remote *remote, long status, const json_t *problem, struct jt_error *err)
{
    const char *detail = jt_text_at(problem, "detail"), *cause = jt_text_at(problem, "cause"),
               *hint = jt_text_at(problem, "hint");
    if (cause && hint) {
        jt_fail(err, status == 400 ? EINVAL : ENOENT, "%s", cause);
        jt_hint(err, "%s", hint);
    } else if (detail) {
        jt_fail(err, status == 401 || status == 403 ? EACCES : EIO, "%s says: %s", remote->server, detail);
    } else {
        jt_fail(err, EIO, "the answer of %s, with status %ld, is not one from jobtally serve", remote->server,
                status);
        jt_hint(err, "Check the server setting (--server, JOBTALLY_SERVER).");
    }
}

static json_t *fetch(struct remote *remote, const struct jt_munged_request *request, struct jt_error *err)
{
    long status = exchange(remote, request, err);
    for (int waits = 0; status == 429 && waits < WAITS_MAX; waits++) { /* a script's loop need not know the rate */
        jt_sleep_ms(JT_SECOND);
        status = exchange(remote, request, err);
    }
    if (status < 0)
        return NULL;
    json_auto_t *reply = remote->reply.size ? json_loadb(remote->reply.data, remote->reply.size, 0, NULL) : NULL;
    if (status == 200 && json_is_object(reply))
        return json_incref(reply);
    explain(remote, status, reply, err);
    return NULL;
}

json_t *jt_remote_call(const struct jt_settings *settings, const struct jt_munged_request *request,
                       struct jt_error *err)
{
    struct remote remote = { settings, .server = settings->text[JT_SET_SERVER] };
    if (jt_curl_load(&remote.curl, "server", err) < 0) {
        err->errnum = EIO;
        return NULL;
    }
    json_t *reply = NULL;
    if (prepare(&remote, err) == 0)
        reply = fetch(&remote, request, err);
    else
        err->errnum = EIO; /* or a missing token file would pass for a missing job */
    remote.curl.easy_cleanup(remote.easy);
    remote.curl.global_cleanup();
    jt_buffer_free(&remote.token);
    jt_buffer_free(&remote.reply);
    return reply;
}

json_t *jt_remote_ask(const struct jt_settings *settings, const struct jt_question *question,
                      const json_t *parameters, struct jt_error *err)
{
    json_auto_t *query = json_deep_copy(parameters);
    g_autoptr(GString) path = g_string_new(JT_API_ROOT);
    g_auto(GStrv) parts = g_strsplit_set(question->paths[0], "{}", -1);
    for (size_t i = 0; parts[i]; i++) {
        bool is_name = i % 2; /* of a parameter, which then goes into the path */
        g_string_append(path, is_name ? jt_text_at(parameters, parts[i]) : parts[i]);
        if (is_name)
            json_object_del(query, parts[i]);
    }
    return jt_remote_call(settings, &(struct jt_munged_request){ "GET", path->str, query }, err);
}
