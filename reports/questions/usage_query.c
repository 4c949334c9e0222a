/* Totals over a period, in groups. Efficiencies are ratios of sums, never means of ratios. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/raw.h"
#include "reports/questions/query.h"
#include "reports/questions/text.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

extern const char jt_sql_sum_usage[];

const struct jt_option jt_usage_options[] = {
    { "by", "KEYS", "group by user (the default), account, cluster, partition, class, month or day" },
    { 0 },
};

/* The columns of sum_usage.sql. A site has thousands of users, so they do not go through JSON. */
static const char *const key_names[] = { "user", "account", "cluster", "partition", "class", "month", "day", NULL };
/* clang-format off */
enum {
    BOOKED, FIRST_KEY, RUNS = FIRST_KEY + JT_COUNT(key_names) - 1, CPU_MS, GPU_MS, CORE_US, CHARGED_US,
    CPU_CAPPED_US, CPU_AVAILABLE_US, GPU_BUSY_US, GPU_MEASURED_US, MEMORY_USED, MEMORY_HELD, COVERED_CORE_US,
    WASTES, WASTED_US, FAILED_US, TIMEOUT_US, WAITS, WAIT_MS, MAX_WAIT_MS
};
/* clang-format on */

static int read_keys(const char *list, struct jt_strings *keys, struct jt_error *err)
{
    jt_strings_split(keys, list, ",");
    bool good = keys->count > 0;
    for (size_t i = 0; i < keys->count; i++) {
        good &= g_strv_contains(key_names, keys->items[i]) != 0;
        for (size_t j = 0; j < i; j++)
            good &= strcmp(keys->items[i], keys->items[j]) != 0;
    }
    if (good)
        return 0;
    jt_fail(err, EINVAL, "cannot group by \"%.80s\"", list);
    return jt_hint(err, "Give a comma list of user, account, cluster, partition, class, month and day, each once.");
}

/* Exact, whatever their size. Their places are those of the columns. */
struct sums {
    __int128 of[MAX_WAIT_MS];
    int64_t max_wait_ms;
    bool any;
};
#define NO_SUMS ((struct sums){ .max_wait_ms = JT_UNKNOWN })

/* In binary, a numeric is words of 16 bits: a count, the first digit's power of 10,000, a sign, a scale, and the
 * digits. PostgreSQL's own cast to a float goes through text, which is a quarter of this query's time. */
static __int128 whole_numeric(const unsigned char *bytes)
{
    enum { COUNT, POWER, SIGN, SCALE, DIGITS };
#define WORD(place) (bytes[2 * (size_t)(place)] << 8 | bytes[2 * (size_t)(place) + 1])
    __int128 sum = 0;
    for (int i = 0; i <= WORD(POWER); i++)
        sum = sum * 10000 + (i < WORD(COUNT) ? WORD(DIGITS + i) : 0);
    return WORD(SIGN) ? -sum : sum;
}

static void add_row(struct sums *sums, const PGresult *rows, int row)
{
    bool numerics = PQfsize(rows, RUNS) < 0;
    for (int column = RUNS; column < MAX_WAIT_MS; column++)
        sums->of[column] += numerics ? whole_numeric((const unsigned char *)PQgetvalue(rows, row, column))
                                     : jt_raw_number_at(rows, row, column);
    sums->max_wait_ms = jt_max(sums->max_wait_ms, jt_raw_number_at(rows, row, MAX_WAIT_MS));
    sums->any = true;
}

/* Adds the figures to json, and returns it. */
static json_t *with_totals(json_t *json, const struct sums *sums)
{
#define SUM(column) ((double)sums->of[column])
    const struct {
        const char *key;
        json_t *value;
    } figures[] = {
        { "runs", jt_json_number(SUM(RUNS)) },
        { "allocated_cpu_seconds", jt_json_number(SUM(CPU_MS) / 1000) },
        { "allocated_gpu_seconds", jt_json_number(SUM(GPU_MS) / 1000) },
        { "core_hours", jt_json_number(SUM(CORE_US) / JT_US_PER_HOUR) },
        { "charged_hours", jt_json_number(SUM(CHARGED_US) / JT_US_PER_HOUR) },
        { "cpu_efficiency", jt_json_ratio(SUM(CPU_CAPPED_US) / SUM(CPU_AVAILABLE_US)) },
        { "gpu_utilization", jt_json_ratio(SUM(GPU_BUSY_US) / SUM(GPU_MEASURED_US)) },
        { "memory_efficiency", jt_json_ratio(SUM(MEMORY_USED) / SUM(MEMORY_HELD)) },
        { "wasted_hours", jt_json_number(sums->of[WASTES] || !sums->any ? SUM(WASTED_US) / JT_US_PER_HOUR : NAN) },
        { "coverage", jt_json_ratio(SUM(COVERED_CORE_US) / SUM(CORE_US)) },
        { "failed_hours", jt_json_number(SUM(FAILED_US) / JT_US_PER_HOUR) },
        { "timeout_hours", jt_json_number(SUM(TIMEOUT_US) / JT_US_PER_HOUR) },
        { "mean_wait_seconds", jt_json_number(SUM(WAIT_MS) / (SUM(WAITS) * 1000)) },
        { "max_wait_seconds", jt_json_per(sums->max_wait_ms, 1000) },
    };
    for (size_t i = 0; i < JT_COUNT(figures); i++)
        json_object_set_new_nocheck(json, figures[i].key, figures[i].value);
    return json;
}

struct group {
    const char *keys[JT_COUNT(key_names)]; /* in the order asked for; NULL is unknown */
    int row;
};

static int by_keys(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = 0;
    for (size_t k = 0; !order && k < JT_COUNT(a->keys); k++)
        order = a->keys[k] && b->keys[k] ? strcmp(a->keys[k], b->keys[k]) : !a->keys[k] - !b->keys[k];
    return order;
}

static json_t *groups_of(const PGresult *rows, const struct jt_strings *keys)
{
    struct group *groups = jt_alloc((size_t)PQntuples(rows), sizeof *groups);
    size_t count = 0;
    for (int row = 0; row < PQntuples(rows); row++)
        if (*PQgetvalue(rows, row, BOOKED))
            groups[count++].row = row;
    for (size_t k = 0; k < keys->count; k++) {
        int column = PQfnumber(rows, keys->items[k]);
        for (struct group *group = groups; group < groups + count; group++)
            group->keys[k] = PQgetisnull(rows, group->row, column) ? NULL : PQgetvalue(rows, group->row, column);
    }
    JT_SORT(groups, count, by_keys);
    json_t *list = json_array();
    for (const struct group *group = groups; group < groups + count; group++) {
        json_t *json = json_object();
        for (size_t k = 0; k < keys->count; k++)
            json_object_set_new(json, keys->items[k], group->keys[k] ? json_string(group->keys[k]) : json_null());
        struct sums sums = NO_SUMS;
        add_row(&sums, rows, group->row);
        json_array_append_new(list, with_totals(json, &sums));
    }
    free(groups);
    return list;
}

static json_t *total_of(const PGresult *rows, bool booked)
{
    struct sums sums = NO_SUMS;
    for (int row = 0; row < PQntuples(rows); row++)
        if ((*PQgetvalue(rows, row, BOOKED) != 0) == booked)
            add_row(&sums, rows, row);
    return with_totals(json_object(), &sums);
}

/* With PostgreSQL's usual 4 MB, the sums of a thousand groups would go through the disk. Sums are read in the order
 * in which they lie, not in their index's. */
#define WITH_ROOM "SET LOCAL work_mem = '64MB'"
#define IN_PLACE WITH_ROOM "; SET LOCAL enable_indexscan = off"

/* Users are many, and what one has used all but always fits a bigint, which is added up in half the time. */
static PGresult *read_groups(const struct jt_question *q, const struct jt_strings *keys, const struct jt_filter *f,
                             struct jt_error *err)
{
    char *list = jt_strings_join(keys, ","), *array = jt_format("{%s}", list);
    struct jt_params params =
        JT_PARAMS(q->viewer->user, q->viewer->accounts, f->user, f->account, f->cluster, f->partition, f->state,
                  f->finding, f->from[0] ? f->from : NULL, f->to[0] ? f->to : NULL, array);
    const char *settings = f->finding ? WITH_ROOM : IN_PLACE;
    bool by_user = strstr(list, "user") && !f->finding;
    PGresult *rows = NULL;
    if (by_user) {
        GString *sql = g_string_new(jt_sql_sum_usage);
        g_string_replace(sql, " sum(", " tally(", 0);
        rows = jt_db_binary_after(q->db, settings, sql->str, params, err);
        g_string_free(sql, TRUE);
    }
    if (!by_user || (!rows && err->errnum == ERANGE))
        rows = jt_db_binary_after(q->db, settings, jt_sql_sum_usage, params, err);
    free(array);
    free(list);
    return rows;
}

static json_t *read_usage(const struct jt_question *q, const struct jt_strings *keys, const struct jt_filter *f,
                          struct jt_error *err)
{
    const char *from = f->from[0] ? f->from : NULL, *to = f->to[0] ? f->to : NULL;
    PGresult *rows = read_groups(q, keys, f, err);
    if (!rows)
        return NULL;
    json_t *by = json_array();
    for (size_t i = 0; i < keys->count; i++)
        json_array_append_new(by, json_string(keys->items[i]));
    json_t *document =
        json_pack("{so ss? ss? so so so}", "by", by, "from", from, "to", to, "rows", groups_of(rows, keys), "total",
                  total_of(rows, true), "running", total_of(rows, false));
    PQclear(rows);
    return document;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *by = jt_text_at(q->parameters, "by");
    struct jt_strings keys = { 0 };
    struct jt_filter filter;
    bool good =
        read_keys(by ? by : "user", &keys, err) == 0 && jt_filter_read(&filter, q->parameters, q->zone, err) == 0;
    json_t *document = good ? read_usage(q, &keys, &filter, err) : NULL;
    jt_strings_free(&keys);
    return document;
}

const struct jt_query jt_usage_query = {
    { jt_usage_options, jt_filter_options }, answer, jt_usage_text, jt_usage_csv
};
