#include "reports/server/web/routes.h"

#include "reports/questions/burn_down.h"
#include "reports/questions/silent_nodes.h"
#include "reports/questions/summary/summary.h"
#include "reports/server/web/view.h"

#define PAGE .forms = JT_AS_HTML | JT_AS_PDF | JT_AS_CSV, .browser = true

const struct jt_route jt_web_routes[] = {
    { "/", NULL, "Jobs", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_jobs_query, .handle = jt_web_jobs },
    { "/jobs/{cluster}/{id}", NULL, "A job's report", JT_FOR_ANY_IDENTITY, PAGE, .rows = "runs",
      .query = &jt_job_query, .handle = jt_web_job },
    { "/compare", NULL, "Jobs side by side", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_compare_query,
      .options = jt_web_compare_options, .handle = jt_web_compare },
    { "/user", NULL, "A user's summary", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_user_query,
      .handle = jt_web_summary },
    { "/account", NULL, "An account's summary", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_account_query,
      .handle = jt_web_summary },
    { "/usage", NULL, "Usage", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_usage_query, .handle = jt_web_usage },
    { "/allocations", NULL, "Balances and their burn-down", JT_FOR_ANY_IDENTITY, PAGE, .query = &jt_burn_down_query,
      .handle = jt_web_allocations },
    { "/cluster", NULL, "The cluster overview", JT_FOR_ADMINS, PAGE, .query = &jt_cluster_query,
      .handle = jt_web_summary },
    { "/waste", NULL, "The most waste", JT_FOR_ADMINS, PAGE, .query = &jt_cluster_query, .handle = jt_web_waste },
    { "/nodes", NULL, "Silent nodes", JT_FOR_ADMINS, PAGE, .query = &jt_silent_nodes_query,
      .handle = jt_web_nodes },
    { "/audit", NULL, "The audit", JT_FOR_ADMINS, PAGE, .handle = jt_web_audit, .rows = "items" },
    { "/web.js", NULL, "The pages' script", JT_FOR_ANYONE, .handle = jt_web_send_script, .browser = true,
      .unmetered = true },
    { 0 },
};
