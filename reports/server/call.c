/* What a handler can do with its call. */
#include <errno.h>

#include "lib/base/memory.h"
#include "reports/questions/table.h"
#include "reports/server/rate_limit.h"
#include "reports/server/state.h"

struct jt_db *jt_call_db(struct jt_call *call, struct jt_error *err)
{
    if (!call->db)
        call->db = jt_db_pool_take(call->service->pool, err);
    if (!call->db && err->errnum != EBUSY)
        err->errnum = ECONNREFUSED; /* or a missing database would pass for a missing job */
    return call->db;
}

struct jt_db *jt_call_begin_long(struct jt_call *call, struct jt_error *err)
{
    if (!call->is_long && jt_caller_begin_long(call->service->rate_limit, call->caller, err) < 0)
        return NULL;
    call->is_long = true;
    int64_t limit = call->settings->number[JT_SET_QUERY_TIMEOUT] * JT_LONG_TASK_FACTOR;
    return jt_call_db(call, err) && jt_db_limit_time(call->db, limit, err) == 0 ? call->db : NULL;
}

json_t *jt_call_ask(struct jt_call *call, const json_t *parameters, struct jt_error *err)
{
    const struct jt_question *question = call->route->question;
    struct jt_db *db = question->is_long ? jt_call_begin_long(call, err) : jt_call_db(call, err);
    return db ? jt_ask(question, (struct jt_query){ db, call->settings, call->viewer, parameters }, err) : NULL;
}

int jt_call_send_json(struct jt_call *call, const json_t *document)
{
    if (!document)
        return -1;
    bool all_digits = jt_text_equal(jt_http_header(call->request, "Prefer"), JT_ALL_DIGITS);
    g_autofree char *text =
        all_digits ? json_dumps(document, JSON_COMPACT | JSON_ENSURE_ASCII) : jt_json_print(document);
    jt_http_send(call->reply, 200, jt_format_info(JT_AS_JSON)->media_type, text);
    return 0;
}

int jt_call_send_answer(struct jt_call *call, const json_t *document, struct jt_error *err)
{
    if (!document || call->format == JT_AS_JSON)
        return jt_call_send_json(call, document);
    jt_http_send(call->reply, 200, jt_format_info(call->format)->media_type, "");
    if (call->format == JT_AS_HTML)
        jt_http_set(call->reply, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    struct jt_answer answer = { call->route->question, document, jt_samples_stored(call->db) };
    if (jt_answer_write(&answer, call->format, &call->reply->body, err) == 0)
        return 0;
    err->errnum = ENOSYS;
    return -1;
}

void jt_call_redirect(struct jt_call *call, const char *path)
{
    g_autofree char *location = jt_format("%s%s", call->base, path);
    call->reply->status = 303;
    jt_http_set(call->reply, "Location", location);
}
