/* The doctor's check that users on login nodes are known to the server, at whichever end this host is. */
#include <string.h>

#include "cli/doctor/check.h"
#include "cli/remote.h"
#include "lib/base/memory.h"
#include "lib/net/secret.h"
#include "reports/questions/table.h"

static void ask_the_server(const struct jt_settings *settings, json_t *items)
{
    struct jt_error err;
    json_auto_t *parameters = json_pack("{ss}", "limit", "1");
    json_auto_t *answer = jt_remote_ask(settings, &jt_jobs_question, parameters, &err);
    if (answer) {
        jt_check_say(items, JT_CHECK_OK, NULL, "%s knows who you are", settings->text[JT_SET_SERVER]);
        return;
    }
    if (!*err.hint)
        jt_error_advise(&err, JT_NO_MUNGE_HINT);
    jt_check_say_error(items, JT_CHECK_FAILED, &err);
}

/* Without a proxy or a socket, only MUNGE spares users on other hosts a token. */
static bool relies_on_munge(const struct jt_settings *serve)
{
    const char *listen = serve->text[JT_SET_LISTEN], *port = strrchr(listen, ':');
    g_autofree char *host = g_strndup(listen, port ? (size_t)(port - listen) : strlen(listen));
    return !jt_is_loopback(host) && !serve->text[JT_SET_SOCKET] && !serve->text[JT_SET_PROXY_USER_HEADER];
}

static void ask_munged(const struct jt_settings *serve, json_t *items)
{
    struct jt_error err;
    const struct jt_munged_request harmless = { "GET", "/healthz" };
    g_autofree char *credential = jt_munge_sign(serve->text[JT_SET_MUNGE_SOCKET], &harmless, &err);
    if (credential)
        jt_check_say(items, JT_CHECK_OK, NULL, "munged runs here, so the server can tell who asks");
    else
        jt_check_say(items, JT_CHECK_FAILED, "Start munged. " JT_NO_MUNGE_HINT,
                     "munged does not answer here, so the server knows only users who have a token");
}

int jt_check_sign_in(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    jt_auto(jt_settings) serve = { 0 };
    jt_auto(jt_settings) client = { 0 };
    bool serves = jt_settings_load(&serve, "serve.conf", exam->config_path, err) == 0 && relies_on_munge(&serve);
    if (jt_settings_load(&client, NULL, exam->config_path, err) < 0)
        return -1;
    if (client.text[JT_SET_SERVER])
        ask_the_server(&client, items);
    if (serves)
        ask_munged(&serve, items);
    return json_array_size(items) ? 0 : jt_check_unused(exam, items, "no server is asked or open to other hosts");
}
