/* Totals over a period, in groups. Efficiencies are ratios of sums, never means of ratios. */
#include <errno.h>
#include <string.h>

#include "common/memory.h"
#include "reports/csv.h"
#include "reports/query.h"
#include "reports/text.h"
#include "reports/values.h"

extern const char jt_sql_sum_usage[];

const struct jt_option jt_usage_options[] = {
    { "by", "KEYS", "group by user (the default), account, cluster, partition, class, month or day" },
    { 0 },
};

static int read_keys(const char *list, struct jt_strings *keys, struct jt_error *err)
{
    static const char *const known[] = { "user", "account", "cluster", "partition", "class", "month", "day", NULL };
    jt_strings_split(keys, list, ",");
    bool good = keys->count > 0;
    for (size_t i = 0; i < keys->count; i++) {
        good &= g_strv_contains(known, keys->items[i]) != 0;
        for (size_t j = 0; j < i; j++)
            good &= strcmp(keys->items[i], keys->items[j]) != 0;
    }
    if (good)
        return 0;
    jt_fail(err, EINVAL, "cannot group by \"%.80s\"", list);
    return jt_hint(err, "Give a comma list of user, account, cluster, partition, class, month and day, each once.");
}

/* sums is a row of sum_usage.sql, or NULL for no runs at all. */
static json_t *totals_of(const json_t *sums)
{
#define SUM(key) (sums ? jt_number_at(sums, key) : 0)
    /* clang-format off */
    return json_pack("{so so so so so so so so so so so so so so}",
        "runs", jt_json_number(SUM("runs")),
        "allocated_cpu_seconds", jt_json_number(SUM("cpu_ms") / 1000),
        "allocated_gpu_seconds", jt_json_number(SUM("gpu_ms") / 1000),
        "core_hours", jt_json_number(SUM("core_us") / JT_US_PER_HOUR),
        "charged_hours", jt_json_number(SUM("charged_us") / JT_US_PER_HOUR),
        "cpu_efficiency", jt_json_ratio(SUM("cpu_capped_us") / SUM("cpu_available_us")),
        "gpu_utilization", jt_json_ratio(SUM("gpu_busy_us") / SUM("gpu_measured_us")),
        "memory_efficiency", jt_json_ratio(SUM("memory_used_mib_ms") / SUM("memory_held_mib_ms")),
        "wasted_hours", jt_json_number(SUM("wasted_us") / JT_US_PER_HOUR),
        "coverage", jt_json_ratio(SUM("covered_core_us") / SUM("core_us")),
        "failed_hours", jt_json_number(SUM("failed_us") / JT_US_PER_HOUR),
        "timeout_hours", jt_json_number(SUM("timeout_us") / JT_US_PER_HOUR),
        "mean_wait_seconds", jt_json_number(jt_number_at(sums, "mean_wait_seconds")),
        "max_wait_seconds", jt_json_number(jt_number_at(sums, "max_wait_seconds")));
    /* clang-format on */
}

static json_t *document_of(const json_t *rows, const struct jt_strings *keys, const struct jt_filter *filter)
{
    json_t *by = json_array(), *groups = json_array(), *sums;
    json_t *document = json_pack("{so ss? ss? so so so}", "by", by, "from", filter->from[0] ? filter->from : NULL,
                                 "to", filter->to[0] ? filter->to : NULL, "rows", groups, "total", totals_of(NULL),
                                 "running", totals_of(NULL));
    size_t i;
    for (i = 0; i < keys->count; i++)
        json_array_append_new(by, json_string(keys->items[i]));
    json_array_foreach (rows, i, sums) {
        const json_t *values = json_object_get(sums, "keys");
        if (json_is_null(values)) {
            json_object_set_new(document, json_is_true(json_object_get(sums, "booked")) ? "total" : "running",
                                totals_of(sums));
            continue;
        }
        json_t *group = json_object();
        for (size_t k = 0; k < keys->count; k++)
            json_object_set(group, keys->items[k], json_array_get(values, k));
        json_object_update_new(group, totals_of(sums));
        json_array_append_new(groups, group);
    }
    return document;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *by = jt_text_at(q->parameters, "by");
    struct jt_strings keys = { 0 };
    struct jt_filter f;
    json_t *document = NULL;
    if (read_keys(by ? by : "user", &keys, err) == 0 && jt_filter_read(&f, q->parameters, q->zone, err) == 0) {
        char *list = jt_strings_join(&keys, ",");
        json_t *rows =
            jt_db_rows(q->db, jt_sql_sum_usage,
                       JT_PARAMS(q->viewer->user, q->viewer->accounts, f.user, f.account, f.cluster, f.partition,
                                 f.state, f.finding, f.from[0] ? f.from : NULL, f.to[0] ? f.to : NULL, list),
                       err);
        document = rows ? document_of(rows, &keys, &f) : NULL;
        json_decref(rows);
        free(list);
    }
    jt_strings_free(&keys);
    return document;
}

const struct jt_query jt_usage_query = {
    { jt_usage_options, jt_filter_options }, answer, jt_usage_text, jt_usage_csv
};
