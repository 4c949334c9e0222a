#include "reports/server/auth/questions.h"

#include "reports/questions/allocations.h"
#include "reports/questions/summary/summary.h"

const struct jt_named_query jt_named_queries[] = {
    { "job", &jt_job_query, true },
    { "series", &jt_series_query, true },
    { "compare", &jt_compare_query, true },
    { "jobs", &jt_jobs_query },
    { "usage", &jt_usage_query },
    { "user", &jt_user_query },
    { "account", &jt_account_query },
    { "cluster", &jt_cluster_query },
    { "grants", &jt_grants_query },
    { "accounts", &jt_accounts_query },
    { "balance", &jt_balances_query },
    { "statement", &jt_allocation_statement_query },
    { "check", &jt_allocation_check_query },
    { 0 },
};

const char *jt_question_name(const struct jt_query *query)
{
    const struct jt_named_query *named = jt_named_queries;
    while (named->name && named->query != query)
        named++;
    return named->name;
}
