/* The routes under /api/v1: those of the questions, the exports, and the API's own description. */
#include <string.h>

#include "lib/base/memory.h"
#include "lib/http/stream.h"
#include "reports/questions/export/export.h"
#include "reports/questions/table.h"
#include "reports/server/service.h"

#define JOBS_AT_ONCE "250"
#define EXPORT_WAIT_MAX (15 * JT_MINUTE) /* for its client, since it holds a snapshot meanwhile */

static int send_answer(struct jt_call *call, struct jt_error *err)
{
    json_auto_t *document = jt_call_ask(call, call->parameters, err);
    return jt_call_send_answer(call, document, err);
}

/* The list of jobs, page after page. Only the first keeps its heading. */
static int write_job_pages(const struct jt_call *call, struct jt_http_stream *stream, struct jt_error *err)
{
    json_auto_t *parameters = json_deep_copy(call->parameters);
    json_object_set_new(parameters, "limit", json_string(JOBS_AT_ONCE));
    do {
        jt_auto(jt_lazy_lists) lazy = { 0 };
        json_auto_t *page = jt_ask(
            &jt_jobs_question, (struct jt_query){ call->db, call->settings, call->viewer, parameters, &lazy }, err);
        if (!page)
            return -1;
        jt_auto(jt_buffer) csv = { 0 };
        jt_list_write_csv(jt_jobs_question.lists, page, &lazy, &csv);
        const char *rows = jt_text_at(parameters, "cursor") ? strchr(csv.data, '\n') + 1 : csv.data;
        if (jt_http_stream_write(stream, rows, strlen(rows), err) < 0)
            return -1;
        json_object_set(parameters, "cursor", json_object_get(page, "next_cursor"));
    } while (jt_text_at(parameters, "cursor"));
    return 0;
}

static int write_export(void *context, struct jt_http_stream *stream, struct jt_error *err)
{
    const struct jt_call *call = context;
    struct jt_sink sink = { jt_http_stream_write, stream };
    if (call->format != JT_AS_CSV)
        return jt_export(call->format, call->db, call->viewer, call->parameters, &sink, err) < 0 ? -1 : 0;
    if (jt_db_begin_reading(call->db, err) < 0) /* one snapshot for all pages */
        return -1;
    return jt_db_end(call->db, write_job_pages(call, stream, err), err);
}

/* An export is sent while it is read. */
static int send_export(struct jt_call *call, struct jt_error *err)
{
    const struct jt_format_info *info = jt_format_info(call->format);
    if (!jt_call_begin_long(call, err))
        return -1;
    g_autofree char *disposition = jt_format("attachment; filename=\"jobtally.%s\"", info->name);
    jt_http_send(call->reply, 200, info->media_type, "");
    jt_http_set(call->reply, "Content-Disposition", disposition);
    call->reply->wait_max_ms = jt_viewer_is_admin(call->viewer) ? 0 : EXPORT_WAIT_MAX;
    struct jt_http_maker maker = { write_export, call, jt_call_pause_long };
    call->reply->stream = jt_http_stream_start(call->request, maker, err);
    return call->reply->stream ? 0 : -1;
}

static int send_openapi(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    jt_http_send(call->reply, 200, "application/json", call->service->openapi);
    return 0;
}

static const struct jt_route other_routes[] = {
    { JT_API_ROOT "/export", NULL, "Export all matching jobs, as a stream.", JT_FOR_ANY_IDENTITY,
      JT_EXPORT_FORMATS | JT_AS_CSV, .options = jt_filter_options, .handle = send_export },
    { JT_API_ROOT "/openapi.json", NULL, "Describe this API.", JT_FOR_ANYONE, JT_AS_JSON, .handle = send_openapi,
      .schema = "OpenAPI" },
};

void jt_api_add_routes(GArray *routes)
{
    for (const struct jt_question *const *each = JT_ALL_QUESTIONS; *each; each++) {
        const struct jt_question *question = *each;
        for (size_t i = 0; i < JT_COUNT(question->paths) && question->paths[i]; i++) {
            struct jt_route route = {
                .path = jt_format(JT_API_ROOT "%s", question->paths[i]), /* the table is never freed */
                .summary = question->syntax.summary,
                .access = question->access,
                .formats = jt_question_formats(question),
                .question = question,
                .handle = send_answer,
                .schema = question->schema,
                .needs = jt_command_needs_argument(&question->syntax) ? question->argument.name : NULL,
            };
            g_array_append_val(routes, route);
        }
    }
    g_array_append_vals(routes, other_routes, JT_COUNT(other_routes));
}
