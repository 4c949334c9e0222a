#include "reports/web/routes.h"

#include "reports/job/report.h"
#include "reports/pages.h"

void jt_web_refuse(struct jt_call *call, unsigned status, const struct jt_error *err)
{
    char *text = jt_text_printable(err->text);
    if (status == 401)
        jt_page_sign_in(call->reply, 200, NULL);
    else
        jt_page_text(call->reply, status, call->route->summary ? call->route->summary : "Sign in", text);
    free(text);
}

static int show(struct jt_call *call, struct jt_error *err)
{
    const struct jt_query *query = call->route->query;
    json_t *document = jt_call_ask(call, query, call->parameters, err);
    if (!document)
        return -1;
    if (query == &jt_job_query) {
        struct jt_page page = { 0 };
        jt_job_page(&page, document, jt_samples_stored(call->db));
        jt_page_report(call->reply, &page);
        jt_page_free(&page);
    } else if (query == &jt_jobs_query) {
        jt_page_jobs(call->reply, document, call->parameters);
    } else {
        char *text = query->render(document);
        jt_page_text(call->reply, 200, call->route->summary, text);
        free(text);
    }
    json_decref(document);
    return 0;
}

#define PAGE .access = JT_FOR_ANY_IDENTITY, .forms = JT_AS_HTML, .handle = show, .browser = true

const struct jt_route jt_web_routes[] = {
    { "/", .summary = "Jobs", .query = &jt_jobs_query, PAGE },
    { "/jobs/{cluster}/{id}", .summary = "Job report", .query = &jt_job_query, PAGE },
    { "/usage", .summary = "Usage", .query = &jt_usage_query, PAGE },
    { 0 },
};
