/* The routes under /api/v1. */
#include <errno.h>

#include "lib/db/site.h"
#include "reports/documents/job_page/report.h"
#include "reports/documents/rates_document.h"
#include "reports/questions/allocations.h"
#include "reports/questions/burn_down.h"
#include "reports/questions/silent_nodes.h"
#include "reports/questions/summary/summary.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"
#include "reports/server/state.h"

static int send_job(struct jt_call *call, struct jt_error *err)
{
    json_t *job = jt_call_ask(call, &jt_job_query, call->parameters, err);
    if (!job || call->form == JT_AS_JSON)
        return jt_call_send(call, job, err);
    struct jt_page page = { 0 };
    jt_job_page(&page, job, jt_samples_stored(call->db));
    int result = jt_call_send_page(call, &page, err);
    jt_page_free(&page);
    json_decref(job);
    return result;
}

static const struct jt_option compare_options[] = {
    { "id", "IDS", "the jobs, as a comma list" },
    { 0 },
};

static int send_rates(struct jt_call *call, struct jt_error *err)
{
    struct jt_rate_book book;
    jt_rate_book_init(&book);
    bool read = jt_call_db(call, err) && jt_site_read_rates(call->db, &book, err) == 0;
    json_t *document = read ? jt_rates_document(&book, jt_now_ms()) : NULL;
    jt_rate_book_free(&book);
    return jt_call_send(call, document, err);
}

static int send_audit(struct jt_call *call, struct jt_error *err)
{
    return jt_call_send(call, jt_call_audit(call, err), err);
}

static int send_openapi(struct jt_call *call, struct jt_error *err)
{
    (void)err;
    jt_http_send(call->reply, 200, "application/json", call->service->openapi);
    return 0;
}

#define V1 "/api/v1"
#define LIST (JT_AS_JSON | JT_AS_CSV)
#define REPORT (JT_AS_JSON | JT_AS_HTML | JT_AS_PDF)
#define SUMMARY JT_FOR_ANY_IDENTITY, JT_AS_CSV | REPORT, .page = jt_summary_page, .schema = "Summary"

/* clang-format off */
const struct jt_route jt_api_routes[] = {
    { V1 "/jobs", NULL, "A page of jobs", JT_FOR_ANY_IDENTITY, LIST, &jt_jobs_query, .schema = "Jobs" },
    { V1 "/jobs/{id}", NULL, "A job, on whichever cluster has it", JT_FOR_ANY_IDENTITY, REPORT, &jt_job_query,
      .handle = send_job, .schema = "Job" },
    { V1 "/jobs/{cluster}/{id}", NULL, "A job", JT_FOR_ANY_IDENTITY, REPORT, &jt_job_query,
      .handle = send_job, .schema = "Job" },
    { V1 "/jobs/{cluster}/{id}/series", NULL, "A job over time", JT_FOR_ANY_IDENTITY, JT_AS_JSON, &jt_series_query,
      .schema = "Series" },
    { V1 "/compare", NULL, "Jobs side by side", JT_FOR_ANY_IDENTITY, JT_AS_CSV | REPORT, &jt_compare_query,
      compare_options, .page = jt_comparison_page, .schema = "Comparison", .needs = "id" },
    { V1 "/usage", NULL, "Totals, in groups", JT_FOR_ANY_IDENTITY, LIST, &jt_usage_query, .schema = "Usage" },
    { V1 "/users/{user}", NULL, "A user's summary", SUMMARY, .query = &jt_user_query },
    { V1 "/accounts/{account}", NULL, "An account's summary", SUMMARY, .query = &jt_account_query },
    { V1 "/clusters", NULL, "The summary of all clusters", SUMMARY, .query = &jt_cluster_query },
    { V1 "/clusters/{cluster}", NULL, "A cluster's summary", SUMMARY, .query = &jt_cluster_query },
    { V1 "/allocations/grants", NULL, "Grants, revoked ones too", JT_FOR_ANY_IDENTITY, LIST, &jt_grants_query,
      .schema = "Grants", .rows = "grants" },
    { V1 "/allocations/accounts", NULL, "Accounts and their people", JT_FOR_ANY_IDENTITY, LIST, &jt_accounts_query,
      .schema = "Accounts", .rows = "accounts" },
    { V1 "/allocations/balances", NULL, "What is left", JT_FOR_ANY_IDENTITY, LIST, &jt_balances_query,
      .schema = "Balances", .rows = "balances" },
    { V1 "/allocations/burn-down", NULL, "What was left on each day", JT_FOR_ANY_IDENTITY, JT_AS_JSON,
      &jt_burn_down_query, .schema = "BurnDown" },
    { V1 "/allocations/statement", NULL, "An account's statement", JT_FOR_ANY_IDENTITY, JT_AS_JSON,
      &jt_allocation_statement_query, .schema = "Statement", .needs = "account" },
    { V1 "/allocations/check", NULL, "Whether an account can pay for a job", JT_FOR_ANY_IDENTITY, JT_AS_JSON,
      &jt_allocation_check_query, .schema = "Check", .needs = "account" },
    { V1 "/rates", NULL, "The rates", JT_FOR_ANY_IDENTITY, LIST, .handle = send_rates, .schema = "Rates",
      .rows = "classes" },
    { V1 "/export", NULL, "All matching jobs, as a stream", JT_FOR_ANY_IDENTITY,
      JT_AS_JSONL | JT_AS_CSV | JT_AS_XDMOD | JT_AS_JS1, .options = jt_filter_options, .handle = jt_send_export },
    { V1 "/audit", NULL, "Recompute every charge", JT_FOR_ADMINS, LIST, .handle = send_audit, .schema = "Audit",
      .rows = "items" },
    { V1 "/silent-nodes", NULL, "Nodes that run jobs and send no samples", JT_FOR_ADMINS, LIST,
      &jt_silent_nodes_query, .schema = "SilentNodes" },
    { V1 "/openapi.json", NULL, "This API's description", JT_FOR_ANYONE, JT_AS_JSON, .handle = send_openapi,
      .schema = "OpenAPI" },
    { 0 },
};
/* clang-format on */
