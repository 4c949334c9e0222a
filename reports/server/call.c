#include <errno.h>

#include "lib/base/memory.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"
#include "reports/render/writers.h"
#include "reports/server/rate_limit.h"
#include "reports/server/state.h"

struct jt_db *jt_call_db(struct jt_call *call, struct jt_error *err)
{
    if (!call->db && !(call->db = jt_db_pool_take(call->service->pool, err)) && err->errnum != EBUSY)
        err->errnum = ECONNREFUSED; /* whatever is missing, it is not what was asked for */
    return call->db;
}

json_t *jt_call_ask(struct jt_call *call, const struct jt_query *query, const json_t *parameters,
                    struct jt_error *err)
{
    return jt_call_db(call, err) ? jt_ask(query, call->db, call->settings, call->viewer, parameters, err) : NULL;
}

struct jt_db *jt_call_begin_long(struct jt_call *call, struct jt_error *err)
{
    if (!call->is_long && jt_caller_begin_long(call->service->rate_limit, call->caller, err) < 0)
        return NULL;
    call->is_long = true;
    int64_t limit = call->settings->number[JT_SET_QUERY_TIMEOUT] * JT_LONG_TASK_FACTOR;
    return jt_call_db(call, err) && jt_db_limit_time(call->db, limit, err) == 0 ? call->db : NULL;
}

json_t *jt_call_audit(struct jt_call *call, struct jt_error *err)
{
    if (call->viewer && jt_viewer_is_admin(call->viewer))
        return jt_call_begin_long(call, err) ? call->service->audit(call->db, err) : NULL;
    jt_fail(err, EPERM, "this is for admins only");
    return NULL;
}

const struct jt_form_info *jt_form_info(enum jt_form form)
{
    const struct jt_form_info *info = jt_forms;
    while (info->form != form)
        info++;
    return info;
}

static char *text_of(const struct jt_call *call, const json_t *document)
{
    const struct jt_route *route = call->route;
    if (call->form == JT_AS_CSV)
        return route->rows ? jt_csv_of_all(jt_json_at(document, route->rows)) : route->query->render_csv(document);
    return route->query->render(document);
}

int jt_call_send_page(struct jt_call *call, const struct jt_page *page, struct jt_error *err)
{
    bool pdf = call->form == JT_AS_PDF;
    jt_http_send(call->reply, 200, jt_form_info(pdf ? JT_AS_PDF : JT_AS_HTML)->media_type, "");
    if (!pdf) {
        jt_http_set(call->reply, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'; img-src data:");
        jt_page_write_html(page, &call->reply->body);
    } else if (jt_page_write_pdf(page, &call->reply->body, err) < 0) {
        err->errnum = ENOSYS;
        return -1;
    }
    return 0;
}

int jt_call_send(struct jt_call *call, json_t *document, struct jt_error *err)
{
    if (!document)
        return -1;
    const struct jt_route *route = call->route;
    int result = 0;
    if (call->form == JT_AS_HTML || call->form == JT_AS_PDF) {
        struct jt_page page = { 0 };
        route->page(&page, document);
        result = jt_call_send_page(call, &page, err);
        jt_page_free(&page);
    } else if (call->form != JT_AS_CSV && call->form != JT_AS_TEXT) {
        jt_http_send(call->reply, 200, jt_form_info(call->form)->media_type, "");
        g_autofree char *text = jt_json_print(document);
        jt_buffer_puts(&call->reply->body, text);
    } else {
        char *text = text_of(call, document);
        jt_http_send(call->reply, 200, jt_form_info(call->form)->media_type, text);
        free(text);
    }
    json_decref(document);
    return result;
}

void jt_call_redirect(struct jt_call *call, const char *path)
{
    char *location = jt_format("%s%s", call->base, path);
    call->reply->status = 303;
    jt_http_set(call->reply, "Location", location);
    free(location);
}
