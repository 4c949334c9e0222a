/* view.h: one page on its way to a browser, and the parts that the pages share. */
#pragma once

#include "reports/server/route.h"

struct jt_view {
    struct jt_page page; /* first, so that its link_for can find the rest */
    struct jt_call *call;
    const char *section;      /* the path of the menu's current link; the route's if NULL */
    unsigned refresh_seconds; /* 0 if it will not change */
};

/* Adds forms and links to a page that the route's question has filled. */
typedef int jt_view_decorator(struct jt_view *view, const json_t *document, struct jt_error *err);
/* Sends a document of the route's question as a page, a PDF or CSV. NULL stands for an error in err. */
int jt_view_show(struct jt_call *call, const json_t *document, jt_view_decorator *decorate, struct jt_error *err);
/* Sends the page with the menu above it, and frees it. */
void jt_view_send(struct jt_view *view, unsigned status);
/* Fills the empty reply of a route for browsers. 401 is for one who has not signed in. The call need not have a
 * route. */
void jt_web_refuse(struct jt_call *call, unsigned status, const char *cause, const char *hint);
/* The viewer's own value of the parameter "user" or "account", or NULL. An account's token stands for its account.
 */
const char *jt_web_own(const struct jt_viewer *viewer, const char *parameter);

/* Moves the blocks from `first` on to the top of the page. */
void jt_view_move_up(struct jt_view *view, size_t first);
void jt_view_add_downloads(struct jt_view *view);
/* A form that comes back to this page. It carries along the parameters in `kept`, which NULL ends. */
struct jt_block *jt_view_add_form(struct jt_view *view, const char *button, const char *const *kept);
/* The field shows the request's value of its parameter. */
void jt_view_add_field(struct jt_view *view, struct jt_block *form, struct jt_control field);

/* Every address on a page is made by these, so that it lies under the base path and holds names only as data.
 * Parameters come as pairs of name and value; a NULL value takes the name away. */
#define JT_WITH(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A path of ours, under the base. pairs may be NULL. */
const char *jt_view_link(struct jt_view *view, const char *path, const char *const *pairs);
/* The same with the request's parameters, but for its place in a list. A NULL path is this page. */
const char *jt_view_link_again(struct jt_view *view, const char *path, const char *const *pairs);
/* NULL if the row names no job. */
const char *jt_view_job_link(struct jt_view *view, const json_t *row);
/* Where the value at a path of a row leads, or NULL. The path "jobs" stands for the jobs of the row's account. */
const char *jt_view_link_for(struct jt_page *page, const json_t *row, const char *path);

#define JT_MORE_FILTERS "More filters"
extern const struct jt_control jt_view_rare_filters[]; /* ends with { 0 } */

/* jobs.c */
jt_handler jt_web_jobs, jt_web_job, jt_web_compare;
