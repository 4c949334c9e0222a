/* view.h: a page that is being made for a browser, and the parts that the pages share. */
#pragma once

#include "reports/server/route.h"

struct jt_view {
    struct jt_page page; /* first, so that its link_for can find the rest */
    struct jt_call *call;
    const char *section;      /* the path of the menu's current link; the route's if NULL */
    unsigned refresh_seconds; /* 0 if it will not change */
    int64_t today;            /* in the site's zone; only a page about a period has it */
};

/* How a question's page differs on the web. */
struct jt_web_page {
    const struct jt_question *question;
    /* Asks the question with the page's defaults. If NULL, the request's parameters are used as they are. */
    json_t *(*ask)(struct jt_view *view, struct jt_error *err);
    /* Adds forms and links around jt_view_add_answer. */
    void (*fill)(struct jt_view *view, const json_t *document);
};
/* Replies to the call with that page as HTML, PDF or CSV. */
int jt_view_show(struct jt_call *call, const struct jt_web_page *page, struct jt_error *err);
/* Fills the empty reply of a route for browsers. 401 is for one who has not signed in. The call need not have a
 * route. */
void jt_web_refuse(struct jt_call *call, unsigned status, const char *cause, const char *hint);
/* The viewer's own value of the parameter "user" or "account", or NULL. An account's token stands for its account.
 */
const char *jt_web_own(const struct jt_viewer *viewer, const char *parameter);

/* Adds what the question's page has in every format. */
void jt_view_add_answer(struct jt_view *view, const json_t *document);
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
extern const struct jt_web_page jt_web_jobs, jt_web_job, jt_web_compare;
