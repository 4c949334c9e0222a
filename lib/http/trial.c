#include "lib/http/trial.h"

static void refuse(void *context, const struct jt_http_request *request, struct jt_http_reply *reply)
{
    (void)context, (void)request;
    jt_http_problem(reply, 503, "this server only checks its settings", "");
}

int jt_http_try(const struct jt_settings *settings, enum jt_setting setting, bool with_tls, bool private_only,
                struct jt_error *err)
{
    struct jt_http_tls tls = { 0 };
    struct jt_http_server *server = NULL;
    if (!settings->text[setting])
        return 0;
    if (!with_tls || jt_http_tls_read(&tls, settings, err) == 0)
        server = jt_http_start(settings->text[setting],
                               &(struct jt_http_options){ .handler = refuse,
                                                          .setting = setting,
                                                          .connections_max = 1,
                                                          .idle_seconds = 1,
                                                          .certificate = tls.certificate.data,
                                                          .key = tls.key.data,
                                                          .any_port = true,
                                                          .private_only = private_only },
                               err);
    int result = server ? 0 : -1;
    jt_http_stop(server);
    jt_http_tls_free(&tls);
    return result;
}
