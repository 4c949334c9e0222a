/* Totals over a period, in groups. Efficiencies are ratios of sums, never means of ratios. */
#include <errno.h>
#include <string.h>

#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "reports/documents/summary_page.h"
#include "reports/questions/table.h"

extern const char jt_sql_sum_usage[];

static const struct jt_option options[] = {
    { "by", "KEYS", "group by user (the default), account, cluster, partition, class, month or day" },
    { 0 },
};

const char *const jt_usage_keys[] = { "user", "account", "cluster", "partition", "class", "month", "day", NULL };
enum { KEY_COUNT = JT_COUNT(jt_usage_keys) - 1 };

/* The columns of sum_usage.sql that are added up. */
/* clang-format off */
#define SUMS(X) \
    X(runs) X(cpu_ms) X(gpu_ms) X(core_us) X(charged_us) X(cpu_capped_us) X(cpu_available_us) X(gpu_busy_us) \
    X(gpu_measured_us) X(memory_used_mib_ms) X(memory_held_mib_ms) X(covered_core_us) X(wastes) X(wasted_us) \
    X(failed_us) X(timeout_us) X(waits) X(wait_ms)
#define SUM_PLACE(name) SUM_##name,
#define SUM_NAME(name) #name,
/* clang-format on */
enum { SUMS(SUM_PLACE) SUM_COUNT };
static const char *const sum_names[] = { SUMS(SUM_NAME) };

/* A site has thousands of users, so the rows do not go through JSON. */
struct group {
    bool booked;
    char *keys[KEY_COUNT]; /* in the order asked for; NULL is unknown */
    char *sums[SUM_COUNT];
    int64_t max_wait_ms;
};

static int read_keys(const char *list, struct jt_strings *keys, struct jt_error *err)
{
    jt_strings_split(keys, list, ",");
    bool good = keys->count > 0;
    for (size_t i = 0; i < keys->count; i++) {
        good &= g_strv_contains(jt_usage_keys, keys->items[i]) != 0;
        for (size_t j = 0; j < i; j++)
            good &= strcmp(keys->items[i], keys->items[j]) != 0;
    }
    if (good)
        return 0;
    jt_fail(err, EINVAL, "cannot group by \"%.80s\"", list);
    return jt_hint(err, "Give a comma list of user, account, cluster, partition, class, month and day, each once.");
}

/* Adds the figures of some groups together to json, and returns it. The sums are exact, whatever their size. */
static json_t *with_totals(json_t *json, const struct group *groups, size_t count)
{
    jt_sum sums[SUM_COUNT] = { 0 };
    int64_t max_wait_ms = JT_UNKNOWN;
    for (size_t g = 0; g < count; g++) {
        for (size_t i = 0; i < SUM_COUNT; i++)
            sums[i] += groups[g].sums[i] ? jt_sum_parse(groups[g].sums[i]) : 0;
        max_wait_ms = jt_max(max_wait_ms, groups[g].max_wait_ms);
    }
#define SUM(name) ((double)sums[SUM_##name])
    const struct {
        const char *key;
        json_t *value;
    } figures[] = {
        { "runs", jt_json_number(SUM(runs)) },
        { "allocated_cpu_seconds", jt_json_number(SUM(cpu_ms) / 1000) },
        { "allocated_gpu_seconds", jt_json_number(SUM(gpu_ms) / 1000) },
        { "core_hours", jt_json_hours(sums[SUM_core_us]) },
        { "charged_hours", jt_json_hours(sums[SUM_charged_us]) },
        { "cpu_efficiency", jt_json_ratio(SUM(cpu_capped_us) / SUM(cpu_available_us)) },
        { "gpu_utilization", jt_json_ratio(SUM(gpu_busy_us) / SUM(gpu_measured_us)) },
        { "memory_efficiency", jt_json_ratio(SUM(memory_used_mib_ms) / SUM(memory_held_mib_ms)) },
        { "wasted_hours", sums[SUM_wastes] || !count ? jt_json_hours(sums[SUM_wasted_us]) : json_null() },
        { "coverage", jt_json_ratio(SUM(covered_core_us) / SUM(core_us)) },
        { "failed_hours", jt_json_hours(sums[SUM_failed_us]) },
        { "timeout_hours", jt_json_hours(sums[SUM_timeout_us]) },
        { "mean_wait_seconds", jt_json_number(SUM(wait_ms) / (SUM(waits) * 1000)) },
        { "max_wait_seconds", jt_json_per(max_wait_ms, 1000) },
    };
    for (size_t i = 0; i < JT_COUNT(figures); i++)
        json_object_set_new_nocheck(json, figures[i].key, figures[i].value);
    return json;
}

/* Booked groups come first, and an unknown key last. */
static int by_keys(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = b->booked - a->booked;
    for (size_t k = 0; !order && k < KEY_COUNT; k++)
        order = a->keys[k] && b->keys[k] ? strcmp(a->keys[k], b->keys[k]) : !a->keys[k] - !b->keys[k];
    return order;
}

static json_t *document_of(struct group *groups, size_t count, const struct jt_strings *keys,
                           const struct jt_filter *f)
{
    json_t *by = json_array(), *rows = json_array();
    for (size_t k = 0; k < keys->count; k++)
        json_array_append_new(by, json_string(keys->items[k]));
    JT_SORT(groups, count, by_keys);
    size_t booked = 0;
    for (; booked < count && groups[booked].booked; booked++) {
        json_t *row = json_object();
        for (size_t k = 0; k < keys->count; k++)
            json_object_set_new(row, keys->items[k], json_pack("s?", groups[booked].keys[k]));
        json_array_append_new(rows, with_totals(row, &groups[booked], 1));
    }
    return json_pack("{so ss? ss? so so so}", "by", by, "from", jt_or_null(f->from), "to", jt_or_null(f->to),
                     "rows", rows, "total", with_totals(json_object(), groups, booked), "running",
                     with_totals(json_object(), count ? groups + booked : NULL, count - booked));
}

/* The caller frees the fields. */
static struct jt_field *fields_for(const struct jt_strings *keys)
{
    struct jt_field *fields = jt_alloc(2 + KEY_COUNT + SUM_COUNT + 1, sizeof *fields), *next = fields;
    *next++ = (struct jt_field)JT_FIELD(group, booked, FLAG);
    *next++ = (struct jt_field)JT_FIELD(group, max_wait_ms, COUNT);
    for (size_t k = 0; k < keys->count; k++)
        *next++ =
            (struct jt_field){ keys->items[k], JT_FIELD_TEXT, offsetof(struct group, keys) + k * sizeof(char *) };
    for (size_t i = 0; i < SUM_COUNT; i++)
        *next++ =
            (struct jt_field){ sum_names[i], JT_FIELD_TEXT, offsetof(struct group, sums) + i * sizeof(char *) };
    return fields;
}

static json_t *read_usage(const struct jt_query *q, const char *sql, const struct jt_strings *keys,
                          const struct jt_filter *f, struct jt_error *err)
{
    g_autofree char *list = jt_strings_join(keys, ",");
    g_autofree char *array = jt_format("{%s}", list);
    g_autofree struct jt_field *fields = fields_for(keys);
    const struct jt_piece *pieces = JT_PIECES(fields);
    g_autoptr(jt_result) result =
        jt_db_query(q->db, sql, JT_PARAMS(JT_CHOICE(q->viewer, f, f->from, f->to), array));
    g_autofree struct group *groups = NULL;
    size_t count = 0;
    for (struct group group = { 0 }; jt_result_next(result, pieces, &group); group = (struct group){ 0 })
        *JT_PUSH(groups, count) = group;
    json_t *usage = jt_result_end(result, err) < 0 ? NULL : document_of(groups, count, keys, f);
    for (size_t i = 0; i < count; i++)
        jt_fields_free(fields, &groups[i]);
    return usage;
}

/* The savepoint ends the settings, and lets the transaction go on after an overflow. */
static json_t *read_with_settings(const struct jt_query *q, const char *sql, const struct jt_strings *keys,
                                  const struct jt_filter *f, struct jt_error *err)
{
    /* With PostgreSQL's default of 4 MB, a thousand groups would go through the disk. Rollups are read fastest in
     * the order in which they are stored, but a finding is looked up in the runs, which needs their indexes. */
    g_autofree char *settings = jt_format(
        "SAVEPOINT usage; SET LOCAL work_mem = '64MB'; SET LOCAL enable_indexscan = %s", f->finding ? "on" : "off");
    if (jt_db_script(q->db, settings, err) < 0)
        return NULL;
    json_auto_t *usage = read_usage(q, sql, keys, f, err);
    if (!usage && err->errnum != ERANGE)
        return NULL;
    return jt_db_script(q->db, "ROLLBACK TO usage; RELEASE usage", err) < 0 ? NULL : json_incref(usage);
}

/* Users are many, and one user's sums nearly always fit 64 bits. The aggregate `tally` adds those up in half the
 * time of `sum`, which usage by user needs to meet its speed target. `sum` is exact at any size, and follows an
 * overflow. */
static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    const char *by = jt_text_at(q->parameters, "by");
    jt_auto(jt_strings) keys = { 0 };
    struct jt_filter filter;
    if (read_keys(by ? by : "user", &keys, err) < 0 || jt_filter_read(&filter, q->parameters, q->zone, err) < 0)
        return NULL;
    bool by_user = false;
    for (size_t k = 0; k < keys.count; k++)
        by_user |= jt_text_equal(keys.items[k], "user");
    if (by_user && !filter.finding) {
        g_autoptr(GString) sql = g_string_new(jt_sql_sum_usage);
        g_string_replace(sql, " sum(", " tally(", 0);
        json_t *usage = read_with_settings(q, sql->str, &keys, &filter, err);
        if (usage || err->errnum != ERANGE)
            return usage;
    }
    return read_with_settings(q, jt_sql_sum_usage, &keys, &filter, err);
}

const struct jt_list_column jt_usage_columns[] = {
    { "Runs", "runs", JT_CELL_COUNT, 0, "How many runs count." },
    { NULL, "allocated_cpu_seconds", JT_CELL_SECONDS, 0, "CPUs held, times seconds." },
    { NULL, "allocated_gpu_seconds", JT_CELL_SECONDS, 0, "GPUs held, times seconds." },
    { "Core h", "core_hours", JT_CELL_NUMBER, 0, "Physical cores held, times hours." },
    { "Charged h", "charged_hours", JT_CELL_NUMBER, 0, "What the runs cost." },
    { "CPU", "cpu_efficiency", JT_CELL_PERCENT, JT_NULLABLE, "The share of the cores' time that was used.", 1 },
    { "GPU", "gpu_utilization", JT_CELL_PERCENT, JT_NULLABLE, "The share of the GPUs' time that was busy.", 3 },
    { "Mem", "memory_efficiency", JT_CELL_PERCENT, JT_NULLABLE, "The share of the memory that was used.", 2 },
    { "Wasted h", "wasted_hours", JT_CELL_NUMBER, JT_NULLABLE, "Charged hours that were measured and idle." },
    { "Measured", "coverage", JT_CELL_PERCENT, JT_NULLABLE, "The share of the core-hours that was measured.", 4 },
    { "Failed h", "failed_hours", JT_CELL_NUMBER, JT_NULLABLE, "Charged hours of runs that failed." },
    { "Timeout h", "timeout_hours", JT_CELL_NUMBER, JT_NULLABLE, "Charged hours of runs that timed out." },
    { "Mean wait", "mean_wait_seconds", JT_CELL_SECONDS, JT_NULLABLE, "The mean time in the queue." },
    { NULL, "max_wait_seconds", JT_CELL_SECONDS, JT_NULLABLE, "The longest time in the queue." },
    { 0 },
};

/* A page has the totals as figures at its top, and text has them as the table's last row. */
static void fill_usage_page(struct jt_page *page, const json_t *usage)
{
    struct jt_list list = JT_USAGE_LIST;
    if (page->is_text)
        list.total = "total";
    else
        jt_usage_add_totals(page, usage);
    jt_page_add_list(page, &list, usage);
    jt_usage_add_running(page, usage);
}

const struct jt_question jt_usage_question = {
    .syntax = {
        .name = "jobtally usage",
        .summary = "Add up charges and efficiency over finished runs.",
        .examples = "  jobtally usage --period last-month\n  jobtally usage --by account,month --format json\n",
        .options = { options, jt_filter_options },
    },
    .paths = { "/usage" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Usage",
    .web = { "/usage", "Usage" },
    .answer = answer,
    .reads_runs = true,
    .lists = { JT_USAGE_LIST },
    .title = "Usage",
    .page = fill_usage_page,
};
