/* view.h: one page on its way to a browser, and the parts that the pages share. */
#pragma once

#include "reports/server/route.h"

struct jt_view {
    struct jt_page page; /* first, so that its link_for can find the rest */
    struct jt_call *call;
    const char *section;      /* the path of the navigation's current link; the route's if NULL */
    unsigned refresh_seconds; /* 0 if it will not change */
};

/* Fills view->page from the document of the route's query. */
typedef int jt_view_builder(struct jt_view *view, const json_t *document, struct jt_error *err);

/* frame.c: sends view->page inside the navigation, under the content security policy. */
void jt_view_send(struct jt_view *view, unsigned status);
int jt_web_send_script(struct jt_call *call, struct jt_error *err);

/* view.c */
/* The document of the route's query. Takes over parameters. Here and below, NULL stands for an error in err. */
json_t *jt_view_ask(struct jt_call *call, json_t *parameters, struct jt_error *err);
/* Sends the page, its PDF or the document's CSV. Takes over the document. */
int jt_view_show(struct jt_call *call, json_t *document, jt_view_builder *build, struct jt_error *err);
/* Moves the blocks from `from` on to before block `place`. */
void jt_view_move_up(struct jt_view *view, size_t from, size_t place);
void jt_view_add_empty(struct jt_view *view, const char *what, const char *advice);
void jt_view_add_downloads(struct jt_view *view);
/* A form that comes back to this page. It carries along the parameters in `kept`, which NULL ends. */
struct jt_block *jt_view_add_form(struct jt_view *view, const char *button, const char *const *kept);
/* The field shows the request's value of its parameter. */
void jt_view_add_field(struct jt_view *view, struct jt_block *form, struct jt_control field);

/* links.c. Parameters come as pairs of name and value; a NULL value takes the name away. */
#define JT_WITH(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A path of ours, under the base. pairs may be NULL. */
const char *jt_view_link(struct jt_view *view, const char *path, const char *const *pairs);
/* The same with the request's parameters, but for its place in a list. A NULL path is this page. */
const char *jt_view_link_again(struct jt_view *view, const char *path, const char *const *pairs);
/* NULL if the row names no job. */
const char *jt_view_job_link(struct jt_view *view, const json_t *row);
const char *jt_view_link_for(struct jt_page *page, const json_t *row, const char *path);

/* period.c */
/* The request's parameters with a period that the queries know: the last 30 days if it names none. */
json_t *jt_period_parameters(struct jt_call *call, struct jt_error *err);
/* Links to the usual periods, the downloads and the filters, before the page's other blocks. */
int jt_view_add_periods(struct jt_view *view, struct jt_error *err);
#define JT_MORE_FILTERS "More filters"
extern const struct jt_control jt_view_rare_filters[]; /* ends with { 0 } */

/* The pages. */
extern const struct jt_option jt_web_compare_options[];
jt_handler jt_web_jobs, jt_web_job, jt_web_compare, jt_web_summary, jt_web_usage, jt_web_waste, jt_web_allocations,
    jt_web_nodes, jt_web_audit;

/* The user whose own jobs and summary the viewer's are, or NULL. */
static inline const char *jt_web_person(const struct jt_viewer *viewer)
{
    return viewer->is_person ? viewer->name : NULL;
}
