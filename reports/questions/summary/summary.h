/* summary.h: how a user, an account or a cluster used a period, and jobs side by side. docs/summaries.md has the
 * documents. */
#pragma once

#include "reports/questions/query.h"
#include "reports/render/page.h"

/* Each takes the filters, of which the one of its own name says whose summary it is. Only a cluster may be left
 * out, which means all of them. */
extern const struct jt_query jt_user_query, jt_account_query, jt_cluster_query;

/* Its "id" is a comma list. */
extern const struct jt_query jt_compare_query;
enum { JT_COMPARE_MAX = 64 };
/* Gives the document of the job that the parameters name, as jt_job_query does. */
typedef json_t *jt_job_finder(const void *context, const json_t *parameters, struct jt_error *err);
/* The document of jt_compare_query, for jobs that need not come from a database. */
json_t *jt_compare_jobs(const json_t *parameters, jt_job_finder *find, const void *context, struct jt_error *err);

/* These fill an empty page, for HTML or PDF. The queries' text is made of the same. */
void jt_summary_page(struct jt_page *page, const json_t *summary);
void jt_comparison_page(struct jt_page *page, const json_t *comparison);
