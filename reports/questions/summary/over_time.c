/* A summary's figures over time and by class, set against what the classes could have given. */
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/site.h"
#include "model/charge/calendar.h"
#include "model/charge/charge.h"
#include "reports/questions/summary/scope.h"

extern const char jt_sql_sum_class_days[];

enum { DAILY_AT_MOST = 93 };
enum { RUNNING, CORE, CHARGED, WASTED, CAPPED, AVAILABLE, COVERED, GPU, GPU_BUSY, GPU_MEASURED, MEMORY, SUM_COUNT };
static const char *const sum_keys[SUM_COUNT] = {
    "running_core_us", "core_us", "charged_us",  "wasted_us",       "cpu_capped_us",  "cpu_available_us",
    "covered_core_us", "gpu_us",  "gpu_busy_us", "gpu_measured_us", "memory_core_us",
};

struct sums {
    double of[SUM_COUNT];
    bool waste_known;
    double capacity_us; /* NaN unless it is known for every day */
};

struct timeline {
    const struct jt_scope *scope;
    const json_t *rows;
    const struct jt_rate_book *book;
    int64_t from, to;
    bool daily;
};

static void add_row(struct sums *sums, const json_t *row)
{
    for (size_t i = 0; i < SUM_COUNT; i++)
        sums->of[i] += json_number_value(json_object_get(row, sum_keys[i]));
    sums->waste_known |= json_is_number(json_object_get(row, sum_keys[WASTED]));
}

/* The rates tell how large a class is only if they name all of its hosts, and say how many cores each has. */
static double cores_of(const struct jt_rates *rates, const json_t *row)
{
    for (const struct jt_class *class = rates->classes; class < rates->classes + rates->count; class ++) {
        if (!jt_text_equal(class->name, jt_text_at(row, "class")) ||
            (class->cluster && !jt_text_equal(class->cluster, jt_text_at(row, "cluster"))))
            continue;
        for (size_t key = 0; key < JT_MATCH_KEY_COUNT; key++)
            if (class->match[key].count)
                return NAN;
        return class->hosts.count ? (double)class->hosts.count * jt_ratio(class->node_cores, 1) : NAN;
    }
    return NAN;
}

static double capacity_of(const struct timeline *t, const json_t *row, int64_t day)
{
    GTimeZone *zone = t->scope->query->zone;
    int64_t start = jt_day_start(zone, day), end = jt_min(jt_day_start(zone, day + 1), t->scope->now);
    return cores_of(jt_rate_book_at(t->book, start), row) * (double)jt_max(end - start, 0) * 1000;
}

/* Adds the figures to json, and returns it. */
static json_t *with_figures(json_t *json, const struct sums *sums, bool of_class)
{
    const double *of = sums->of;
    /* clang-format off */
    json_object_update_new(json, json_pack("{so so so so so so}",
        "core_hours", jt_json_number(of[CORE] / JT_US_PER_HOUR),
        "charged_hours", jt_json_number(of[CHARGED] / JT_US_PER_HOUR),
        "wasted_hours", jt_json_number(sums->waste_known || !of[CHARGED] ? of[WASTED] / JT_US_PER_HOUR : NAN),
        "cpu_efficiency", jt_json_ratio(of[CAPPED] / of[AVAILABLE]),
        "gpu_utilization", jt_json_ratio(of[GPU_BUSY] / of[GPU_MEASURED]),
        "coverage", jt_json_ratio(of[COVERED] / of[CORE])));
    if (of_class)
        json_object_update_new(json, json_pack("{so so so so}",
            "busy_core_hours", jt_json_number(of[AVAILABLE] || !(of[CORE] + of[RUNNING]) ? of[CAPPED] / JT_US_PER_HOUR : NAN),
            "capacity_core_hours", jt_json_number(sums->capacity_us / JT_US_PER_HOUR),
            "occupancy", jt_json_number((of[CORE] + of[RUNNING]) / sums->capacity_us),
            "real_use", jt_json_number(of[AVAILABLE] || !(of[CORE] + of[RUNNING]) ? of[CAPPED] / sums->capacity_us : NAN)));
    /* clang-format on */
    return json;
}

static bool starts_step(const struct timeline *t, int64_t day)
{
    return t->daily || jt_text_after(jt_time_format(day * JT_DAY).text + strlen("YYYY-MM-"), "01");
}

static int64_t day_of(const json_t *rows, size_t i)
{
    return json_integer_value(json_object_get(json_array_get(rows, i), "day"));
}

/* The steps of the rows from first to end. Adds them to total. */
static json_t *steps_of(const struct timeline *t, size_t first, size_t end, bool of_class, struct sums *total)
{
    size_t days = (size_t)(t->to - t->from), count = 0;
    g_autofree size_t *step_of = jt_alloc(days, sizeof *step_of);
    g_autofree struct sums *sums = jt_alloc(days, sizeof *sums);
    json_t *steps = json_array();
    for (int64_t day = t->from; day < t->to; day++) {
        if (!count || starts_step(t, day)) {
            json_array_append_new(steps, json_pack("{so}", "from", jt_json_day(day)));
            count++;
        }
        double capacity = of_class ? capacity_of(t, json_array_get(t->rows, first), day) : NAN;
        step_of[day - t->from] = count - 1;
        sums[count - 1].capacity_us += capacity;
        total->capacity_us += capacity;
    }
    for (size_t i = first; i < end; i++) {
        add_row(&sums[step_of[day_of(t->rows, i) - t->from]], json_array_get(t->rows, i));
        add_row(total, json_array_get(t->rows, i));
    }
    for (size_t i = 0; i < count; i++)
        with_figures(json_array_get(steps, i), &sums[i], of_class);
    return steps;
}

static json_t *classes_of(const struct timeline *t)
{
    json_t *classes = json_array();
    for (size_t first = 0, end; first < json_array_size(t->rows); first = end) {
        const char *cluster = jt_text_at(json_array_get(t->rows, first), "cluster");
        const char *name = jt_text_at(json_array_get(t->rows, first), "class");
        for (end = first + 1; jt_text_equal(jt_text_at(json_array_get(t->rows, end), "cluster"), cluster) &&
                              jt_text_equal(jt_text_at(json_array_get(t->rows, end), "class"), name);)
            end++;
        struct sums total = { 0 };
        json_t *steps = steps_of(t, first, end, true, &total);
        json_t *class = with_figures(json_pack("{ss ss}", "cluster", cluster, "class", name), &total, true);
        json_object_set_new(class, "over_time", steps);
        json_array_append_new(classes, class);
    }
    return classes;
}

/* An open end stops at the use. The future is left out, unless a clock has put use there. */
static void find_days(struct timeline *t)
{
    int64_t first = JT_UNKNOWN, end = JT_UNKNOWN;
    for (size_t i = 0; i < json_array_size(t->rows); i++) {
        first = jt_min(first, day_of(t->rows, i));
        end = jt_max(end, day_of(t->rows, i) + 1);
    }
    if (jt_known(first)) {
        t->from = jt_min(first, jt_max(jt_or(t->scope->from, first), 0));
        t->to = jt_max(end, jt_min(jt_or(t->scope->to, end), t->scope->today + 1));
    }
    t->daily = t->to - t->from <= DAILY_AT_MOST;
}

int jt_summary_add_over_time(json_t *summary, const struct jt_scope *scope, struct jt_error *err)
{
    json_auto_t *rows = jt_db_rows(scope->query->db, jt_sql_sum_class_days, scope->with_dates, err);
    jt_auto(jt_rate_book) book = { 0 };
    jt_rate_book_init(&book);
    if (!rows || jt_rate_book_take(&book, jt_site_rates(scope->query->db, 0, err), err) < 0)
        return -1;
    struct timeline t = { scope, rows, &book };
    struct sums all = { 0 };
    find_days(&t);
    json_t *steps = steps_of(&t, 0, json_array_size(rows), false, &all);
    /* clang-format off */
    json_object_update_new(summary, json_pack("{s{sO so so} ss so so}",
        "measured",
            "cpu", jt_json_at(summary, "total.coverage"),
            "gpu", jt_json_ratio(all.of[GPU_MEASURED] / all.of[GPU]),
            "memory", jt_json_ratio(all.of[MEMORY] / all.of[CORE]),
        "step", t.daily ? "day" : "month",
        "over_time", steps,
        "classes", classes_of(&t)));
    /* clang-format on */
    return 0;
}
