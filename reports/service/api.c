/* The routes under /api/v1. */
#include "reports/service/route.h"

const struct jt_route jt_api_routes[] = {
    { "/api/v1/jobs", .summary = "List jobs", .access = JT_FOR_ANY_IDENTITY, .forms = JT_AS_JSON | JT_AS_CSV,
      .query = &jt_jobs_query },
    { "/api/v1/jobs/{cluster}/{id}", .summary = "One job", .access = JT_FOR_ANY_IDENTITY, .forms = JT_AS_JSON,
      .query = &jt_job_query },
    { "/api/v1/jobs/{cluster}/{id}/series", .summary = "A job over time", .access = JT_FOR_ANY_IDENTITY,
      .forms = JT_AS_JSON, .query = &jt_series_query },
    { "/api/v1/usage", .summary = "Add up usage", .access = JT_FOR_ANY_IDENTITY, .forms = JT_AS_JSON | JT_AS_CSV,
      .query = &jt_usage_query },
    { 0 },
};
