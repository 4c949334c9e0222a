/* Exports, sent while they are read. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/http/stream.h"
#include "reports/questions/export/export.h"
#include "reports/render/values.h"
#include "reports/server/state.h"

#define JOBS_AT_ONCE "250"

/* The list of jobs, page after page from one snapshot. */
static int write_csv(const struct jt_call *call, struct jt_http_stream *stream, struct jt_error *err)
{
    json_t *parameters = json_deep_copy(call->parameters);
    json_object_set_new(parameters, "limit", json_string(JOBS_AT_ONCE));
    int result = jt_db_begin_reading(call->db, err);
    for (bool first = true; result == 0 && (first || jt_text_at(parameters, "cursor")); first = false) {
        json_t *page = jt_ask(&jt_jobs_query, call->db, call->settings, call->viewer, parameters, err);
        char *text = page ? jt_jobs_query.render_csv(page) : NULL;
        const char *rows = !text || first ? text : strchr(text, '\n') + 1;
        result = rows ? jt_http_stream_write(stream, rows, strlen(rows), err) : -1;
        json_object_set(parameters, "cursor", json_object_get(page, "next_cursor"));
        free(text);
        json_decref(page);
    }
    json_decref(parameters);
    return jt_db_end(call->db, result, err);
}

static int write_export(void *context, struct jt_http_stream *stream, struct jt_error *err)
{
    const struct jt_call *call = context;
    if (call->form == JT_AS_CSV)
        return write_csv(call, stream, err);
    const struct jt_export_format *format = jt_export_format(jt_form_info(call->form)->name, err);
    struct jt_sink sink = { jt_http_stream_write, stream };
    return format && jt_export(format, call->db, call->viewer, call->parameters, &sink, err) >= 0 ? 0 : -1;
}

int jt_send_export(struct jt_call *call, struct jt_error *err)
{
    const struct jt_form_info *info = jt_form_info(call->form);
    if (!jt_call_begin_long(call, err))
        return -1;
    char *disposition = jt_format("attachment; filename=\"jobtally.%s\"", info->name);
    jt_http_send(call->reply, 200, info->media_type, "");
    jt_http_set(call->reply, "Content-Disposition", disposition);
    free(disposition);
    call->reply->stream = jt_http_stream_start(call->request, (struct jt_http_maker){ write_export, call }, err);
    return call->reply->stream ? 0 : -1;
}
