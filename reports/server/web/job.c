/* One job's report, and several side by side. */
#include "reports/documents/job_page/report.h"
#include "reports/questions/summary/summary.h"
#include "reports/render/values.h"
#include "reports/server/web/view.h"

enum { REFRESH_SECONDS = 15 };

static int build_job(struct jt_view *view, const json_t *job, struct jt_error *err)
{
    (void)err;
    struct jt_page *page = &view->page;
    const char *user = jt_text_at(job, "user"), *name = jt_text_at(job, "name");
    view->section = "/";
    jt_job_page(page, job, jt_samples_stored(view->call->db));
    size_t first = page->count;
    struct jt_block *links = jt_page_add(page, JT_BLOCK_LINKS, NULL, NULL);
    if (json_is_true(jt_json_at(job, "provisional"))) {
        view->refresh_seconds = REFRESH_SECONDS;
        links->label = jt_page_say(page, "As of %.8s UTC", jt_time_format(jt_now_ms()).text + 11);
        jt_page_add_link(page, links, (struct jt_link){ "Refresh", jt_view_link_again(view, NULL, NULL) });
    }
    if (name)
        jt_page_add_link(
            page, links,
            (struct jt_link){ "Jobs like this", jt_view_link(view, "/", JT_WITH("search", name, "user", user)) });
    jt_page_add_link(page, links, (struct jt_link){ "User's summary", jt_view_link_for(page, job, "user") });
    jt_page_add_link(page, links, (struct jt_link){ "Account's summary", jt_view_link_for(page, job, "account") });
    jt_view_add_downloads(view);
    jt_view_move_up(view, first, 0);
    return 0;
}

int jt_web_job(struct jt_call *call, struct jt_error *err)
{
    return jt_view_show(call, jt_view_ask(call, json_copy(call->parameters), err), build_job, err);
}

const struct jt_option jt_web_compare_options[] = { { "id", "IDS", "the jobs, with commas between them" }, { 0 } };

static void add_compare_form(struct jt_view *view)
{
    struct jt_block *form = jt_view_add_form(view, "Compare", NULL);
    jt_view_add_field(view, form,
                      (struct jt_control){ JT_CONTROL_SEARCH, "id", "Job ids", .example = "4711, 4712, 4720_3" });
    jt_view_add_field(view, form,
                      (struct jt_control){ JT_CONTROL_TEXT, "cluster", "Cluster, if there are several" });
}

static int build_comparison(struct jt_view *view, const json_t *comparison, struct jt_error *err)
{
    (void)err;
    jt_comparison_page(&view->page, comparison);
    view->page.count -= view->page.blocks[view->page.count - 1].kind == JT_BLOCK_HEADING; /* of no charts */
    size_t first = view->page.count;
    add_compare_form(view);
    jt_view_add_downloads(view);
    jt_view_move_up(view, first, 0);
    return 0;
}

int jt_web_compare(struct jt_call *call, struct jt_error *err)
{
    if (jt_text_at(call->parameters, "id") || call->form != JT_AS_HTML)
        return jt_view_show(call, jt_view_ask(call, json_copy(call->parameters), err), build_comparison, err);
    struct jt_view view = { { "Compare jobs",
                              "Name two or more jobs that did the same work, to see which size is the "
                              "fastest and which the cheapest." },
                            call };
    add_compare_form(&view);
    jt_view_send(&view, 200);
    jt_page_free(&view.page);
    return 0;
}
