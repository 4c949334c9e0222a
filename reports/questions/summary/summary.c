/* A summary is the document of jt_usage_query, with more keys. */
#include "reports/questions/summary/summary.h"

#include <errno.h>
#include <math.h>

#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/charge/calendar.h"
#include "reports/documents/job_document.h"
#include "reports/questions/allocations.h"
#include "reports/questions/summary/parts.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

extern const char jt_sql_sum_findings[];

json_t *jt_scope_rows(const struct jt_scope *scope, const char *sql, bool dates, struct jt_error *err)
{
    const struct jt_question *q = scope->question;
    const struct jt_filter *f = &scope->filter;
    const char *ends[] = { f->from[0] ? f->from : NULL, f->to[0] ? f->to : NULL };
    struct jt_short_text moments[2];
    for (size_t i = 0; i < 2; i++)
        if (ends[i] && !dates) {
            moments[i] = jt_time_format(jt_date_start(q->zone, ends[i]));
            ends[i] = moments[i].text;
        }
    return jt_db_rows(q->db, sql,
                      JT_PARAMS(q->viewer->user, q->viewer->accounts, f->user, f->account, f->cluster, f->partition,
                                f->state, f->finding, ends[0], ends[1]),
                      err);
}

/* changes replaces parameters, and is taken over. */
static json_t *usage_with(const struct jt_scope *scope, json_t *changes, struct jt_error *err)
{
    json_t *parameters = json_deep_copy(scope->question->parameters);
    struct jt_question question = *scope->question;
    question.parameters = parameters;
    json_object_update_new(parameters, changes);
    json_t *usage = jt_usage_query.answer(&question, err);
    json_decref(parameters);
    return usage;
}

static int by_waste(const void *a, const void *b)
{
    static const char *const keys[] = { "wasted_hours", "charged_hours" };
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    for (size_t i = 0; i < JT_COUNT(keys); i++) {
        double x = fmax(jt_number_at(first, keys[i]), -1), y = fmax(jt_number_at(second, keys[i]), -1);
        if (x != y)
            return x > y ? -1 : 1;
    }
    const char *name = json_object_get(first, "user") ? "user" : "account";
    return jt_text_compare(jt_text_at(first, name), jt_text_at(second, name));
}

static void sort_rows(json_t *usage)
{
    json_t *rows = json_object_get(usage, "rows"), *sorted = json_array();
    size_t count = json_array_size(rows);
    json_t **items = jt_alloc(count, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(rows, i);
    jt_sort(items, count, sizeof(json_t *), by_waste);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    json_object_set_new(usage, "rows", sorted);
    free(items);
}

/* Whole months go back by months, and anything else by its length. */
static int64_t start_before(int64_t from, int64_t to)
{
    GDateTime *first = g_date_time_new_from_unix_utc(from * 86400),
              *end = g_date_time_new_from_unix_utc(to * 86400);
    GDateTime *start = NULL;
    if (first && end && g_date_time_get_day_of_month(first) == 1 && g_date_time_get_day_of_month(end) == 1)
        start = g_date_time_add_months(first, (g_date_time_get_year(first) - g_date_time_get_year(end)) * 12 +
                                                  g_date_time_get_month(first) - g_date_time_get_month(end));
    int64_t day = start ? g_date_time_to_unix(start) / 86400 : from - (to - from);
    g_clear_pointer(&start, g_date_time_unref);
    g_clear_pointer(&end, g_date_time_unref);
    g_clear_pointer(&first, g_date_time_unref);
    return jt_max(day, 0);
}

static json_t *change_of(const json_t *now, const json_t *before)
{
    static const char *const keys[] = { "charged_hours", "wasted_hours", "cpu_efficiency", "gpu_utilization",
                                        "memory_efficiency" };
    json_t *change = json_object();
    for (size_t i = 0; i < JT_COUNT(keys); i++)
        json_object_set_new(change, keys[i],
                            jt_json_number(jt_number_at(now, keys[i]) - jt_number_at(before, keys[i])));
    return change;
}

static int add_trend(json_t *summary, const struct jt_scope *scope, struct jt_error *err)
{
    json_object_update_new(summary, json_pack("{sn sn}", "previous", "change"));
    if (scope->from <= 0 || scope->from > scope->today)
        return 0;
    int64_t end = jt_or(scope->to, scope->today + 1), from = start_before(scope->from, end), to = scope->from;
    if (end > scope->today + 1) /* a period that is not over is set against as many days */
        to = jt_min(to, from + scope->today + 1 - scope->from);
    json_t *before = usage_with(
        scope,
        json_pack("{ss sn so so}", "by", "cluster", "period", "from", jt_json_day(from), "to", jt_json_day(to)),
        err);
    if (!before)
        return -1;
    json_object_set_new(summary, "change", change_of(jt_json_at(summary, "total"), jt_json_at(before, "total")));
    json_object_set_new(summary, "previous",
                        json_pack("{so so sO}", "from", jt_json_day(from), "to", jt_json_day(to), "total",
                                  json_object_get(before, "total")));
    json_decref(before);
    return 0;
}

static int add_balance(json_t *balances, const struct jt_question *q, const char *account, struct jt_error *err)
{
    if (!account)
        return 0;
    json_t *found = jt_allocation_balances(q->db, q->viewer, account, err);
    if (!found)
        return -1;
    json_array_extend(balances, json_object_get(found, "balances"));
    json_decref(found);
    return 0;
}

static int add_balances(json_t *summary, const struct jt_scope *scope, const char *kind, struct jt_error *err)
{
    json_t *balances = json_array(), *rows = json_object_get(summary, "rows");
    json_object_set_new(summary, "balances", balances);
    if (jt_text_equal(kind, "account"))
        return add_balance(balances, scope->question, scope->filter.account, err);
    for (size_t i = 0; jt_text_equal(kind, "user") && i < json_array_size(rows); i++)
        if (add_balance(balances, scope->question, jt_text_at(json_array_get(rows, i), "account"), err) < 0)
            return -1;
    return 0;
}

static json_t *filters_of(const struct jt_scope *scope)
{
    const struct jt_filter *f = &scope->filter;
    const struct jt_viewer *viewer = scope->question->viewer;
    /* A part must not pass for the whole. */
    return json_pack("{ss* ss* ss* ss* ss* ss* ss*}", "user", f->user || viewer->accounts ? f->user : viewer->user,
                     "account", f->account, "cluster", f->cluster, "partition", f->partition, "state", f->state,
                     "finding", f->finding, "viewer", viewer->accounts ? viewer->name : NULL);
}

static int fill(json_t *summary, const struct jt_scope *scope, const char *kind, struct jt_error *err)
{
    json_t *usage =
        usage_with(scope, json_pack("{ss}", "by", jt_text_equal(kind, "user") ? "account" : "user"), err);
    if (!usage)
        return -1;
    sort_rows(usage);
    json_object_update_new(summary, usage);
    /* With PostgreSQL's usual 4 MB, grouping a year's runs would go through the disk. */
    if (jt_db_script(scope->question->db, "SET LOCAL work_mem = '64MB'", err) < 0 ||
        add_trend(summary, scope, err) < 0 || add_balances(summary, scope, kind, err) < 0 ||
        json_object_set_new(summary, "findings", jt_scope_rows(scope, jt_sql_sum_findings, false, err)) < 0 ||
        (!jt_text_equal(kind, "cluster") && jt_summary_add_repeats(summary, scope, err) < 0))
        return -1;
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(summary, "findings"), i, row)
        jt_finding_set_link(json_object_get(json_object_get(row, "worst"), "finding"),
                            &scope->question->settings->findings);
    return jt_summary_add_course(summary, scope, err);
}

static json_t *summary_of(const struct jt_question *q, const char *kind, struct jt_error *err)
{
    struct jt_scope scope = { q, .from = JT_UNKNOWN, .to = JT_UNKNOWN, .now = jt_now_ms() };
    const char *name = jt_text_at(q->parameters, kind);
    if (!name && !jt_text_equal(kind, "cluster")) {
        jt_fail(err, EINVAL, "say which %s to sum up", kind);
        return NULL;
    }
    /* One snapshot, so that the parts add up while ingest writes. */
    if (jt_filter_read(&scope.filter, q->parameters, q->zone, err) < 0 || jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    scope.today = jt_local_day(q->zone, scope.now);
    if (scope.filter.from[0])
        jt_date_parse(scope.filter.from, &scope.from);
    if (scope.filter.to[0])
        jt_date_parse(scope.filter.to, &scope.to);
    json_t *summary = json_pack("{ss ss? so}", "kind", kind, "name", name, "filters", filters_of(&scope));
    if (jt_db_end(q->db, fill(summary, &scope, kind, err), err) == 0)
        return summary;
    json_decref(summary);
    return NULL;
}

static json_t *of_user(const struct jt_question *q, struct jt_error *err)
{
    return summary_of(q, "user", err);
}

static json_t *of_account(const struct jt_question *q, struct jt_error *err)
{
    return summary_of(q, "account", err);
}

static json_t *of_cluster(const struct jt_question *q, struct jt_error *err)
{
    return summary_of(q, "cluster", err);
}

static char *text_of(const json_t *summary)
{
    return jt_summary_text(jt_summary_page, summary);
}

const struct jt_query jt_user_query = { { jt_filter_options }, of_user, text_of, jt_usage_csv };
const struct jt_query jt_account_query = { { jt_filter_options }, of_account, text_of, jt_usage_csv };
const struct jt_query jt_cluster_query = { { jt_filter_options }, of_cluster, text_of, jt_usage_csv };
