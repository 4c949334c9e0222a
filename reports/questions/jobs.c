/* A page of jobs. */
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/run/run_row.h"
#include "reports/documents/job_document.h"
#include "reports/questions/table.h"

extern const char jt_sql_list_jobs_start[], jt_sql_list_jobs_walk[], jt_sql_list_jobs[];

enum { DEFAULT_LIMIT = 100, LIMIT_MAX = 10000 };

#define SORTS "start, elapsed, charged_hours, cpu_efficiency, memory_efficiency or gpu_utilization"

static const struct jt_option paging_options[] = {
    { "search", "TEXT", "only with this in the name, or with this id" },
    { "sort", "KEY", SORTS },
    { "order", "ORDER", "desc (the default) or asc" },
    { "limit", "N", "jobs on a page (default: 100, at most 10000)" },
    { "cursor", "CURSOR", "go on where the last page ended" },
    { 0 },
};

struct paging {
    const char *sort, *order;
    size_t limit;
    json_t *after; /* the cursor's key, or NULL */
};
enum { KEY_RANK = 5 };

/* In the order of the schema's rank_of. */
static const char *const sorts[] = {
    "start", "elapsed", "charged_hours", "cpu_efficiency", "memory_efficiency", "gpu_utilization", NULL
};
enum { ALWAYS_KNOWN = 1 }; /* the sorts up to this place */

static size_t place_of(const char *sort)
{
    size_t place = 0;
    while (sorts[place] && strcmp(sorts[place], sort) != 0)
        place++;
    return place;
}

/* The sort key of the page's last job, as JSON in base64url. Holding it gives no right to see anything. */
static json_t *cursor_after(const struct jt_run *run, const char *rank, const struct paging *paging)
{
    json_auto_t *key =
        json_pack("[ssssIsss]", jt_time_format(run->record.started_at).text, run->record.raw_id,
                  run->record.cluster, run->owner, (json_int_t)run->ordinal, rank, paging->sort, paging->order);
    g_autofree char *plain = json_dumps(key, JSON_COMPACT);
    g_autofree char *coded = g_base64_encode((guchar *)plain, strlen(plain));
    g_strdelimit(coded, "+", '-');
    g_strdelimit(coded, "/", '_');
    return json_stringn(coded, strcspn(coded, "="));
}

static int read_cursor(const char *cursor, struct paging *paging, struct jt_error *err)
{
    g_autofree char *coded = jt_format("%s%.*s", cursor, (int)(-strlen(cursor) % 4), "===");
    g_strdelimit(coded, "-", '+');
    g_strdelimit(coded, "_", '/');
    size_t size;
    g_autofree guchar *plain = g_base64_decode(coded, &size);
    paging->after = json_loadb((char *)plain, size, 0, NULL);
    const char *start, *text, *rank, *sort, *order;
    json_int_t ordinal;
    if (json_unpack(paging->after, "[ssssIsss!]", &start, &text, &text, &text, &ordinal, &rank, &sort, &order) <
            0 ||
        !jt_known(jt_time_parse(start)) || strcmp(start, jt_time_format(jt_time_parse(start)).text) != 0 ||
        !g_ascii_string_to_signed(rank, 10, -1, INT64_MAX, NULL, NULL))
        return jt_fail(err, EINVAL, "the cursor is not one that an earlier page gave");
    if (strcmp(sort, paging->sort) == 0 && strcmp(order, paging->order) == 0)
        return 0;
    jt_fail(err, EINVAL, "the cursor is from a list in another order");
    return jt_hint(err, "Give the same sort and order with every page.");
}

static int read_paging(struct paging *paging, const json_t *parameters, struct jt_error *err)
{
    const char *limit_text = jt_text_at(parameters, "limit"), *cursor = jt_text_at(parameters, "cursor");
    const char *sort = jt_text_at(parameters, "sort"), *order = jt_text_at(parameters, "order");
    int64_t limit = limit_text ? jt_parse_count(limit_text) : DEFAULT_LIMIT;
    *paging = (struct paging){ sort ? sort : "start", order ? order : "desc", (size_t)limit };
    if (limit < 1 || limit > LIMIT_MAX)
        return jt_fail(err, EINVAL, "limit = \"%.40s\" is not a number from 1 to %d", limit_text, LIMIT_MAX);
    if (!sorts[place_of(paging->sort)]) {
        jt_fail(err, EINVAL, "cannot sort by \"%.40s\"", sort);
        return jt_hint(err, "Use " SORTS ".");
    }
    if (strcmp(paging->order, "desc") != 0 && strcmp(paging->order, "asc") != 0)
        return jt_fail(err, EINVAL, "order = \"%.40s\" is neither asc nor desc", order);
    return cursor ? read_cursor(cursor, paging, err) : 0;
}

/* The parameters of list_jobs_start.sql, and room for those that follow. */
enum { SHARED_PARAMS = 16, EARLIEST = SHARED_PARAMS, OF_UNKNOWN_RANK, WALK_PARAMS, FOUND = SHARED_PARAMS };

static json_t *walk(struct jt_db *db, const char **values, const struct paging *paging, struct jt_error *err)
{
    g_autofree char *sql = jt_format("%s%s", jt_sql_list_jobs_start, jt_sql_list_jobs_walk);
    values[OF_UNKNOWN_RANK] = "false";
    json_auto_t *found = jt_db_rows(db, sql, (struct jt_params){ values, WALK_PARAMS }, err);
    if (!found || place_of(paging->sort) <= ALWAYS_KNOWN || json_array_size(found) > paging->limit)
        return json_incref(found);
    values[OF_UNKNOWN_RANK] = "true";
    json_auto_t *more = jt_db_rows(db, sql, (struct jt_params){ values, WALK_PARAMS }, err);
    return json_array_extend(found, more) < 0 ? NULL : json_incref(found);
}

/* A row of list_jobs.sql. */
struct listed_run {
    struct jt_run_row row;
    int64_t place; /* of its job in the list, from 1 */
    int64_t rank;
};

/* The rows end with one job more than the page takes, if there is one. */
static int read_jobs(json_t *page, const struct jt_query *q, struct jt_result *result, const struct paging *paging,
                     struct jt_error *err)
{
    static const struct jt_field fields[] = { JT_FIELD(listed_run, place, COUNT),
                                              JT_FIELD(listed_run, rank, COUNT),
                                              { 0 } };
    static const struct jt_piece pieces[] = { JT_RUN_ROW_PIECES, { fields, 0 }, { 0 } };
    g_autoptr(jt_job_list) jobs = jt_job_list_new(jt_jobs_question.lists[0].columns, &q->settings->findings);
    jt_auto(jt_runs) runs = { 0 };
    struct listed_run listed = { 0 };
    int64_t place = 0, rank = 0;
    while (jt_result_next(result, pieces, &listed)) {
        if (listed.place != place && (size_t)place == paging->limit)
            json_object_set_new(page, "next_cursor",
                                cursor_after(&runs.items[runs.count - 1], JT_NUMBER_PARAM(rank), paging));
        if (listed.place != place)
            jt_job_list_add(jobs, &runs);
        place = listed.place;
        rank = listed.rank;
        if (jt_runs_add_row(&runs, &listed.row, err) < 0)
            return -1;
    }
    if ((size_t)place <= paging->limit)
        jt_job_list_add(jobs, &runs);
    if (jt_result_end(result, err) < 0)
        return -1;
    return json_object_set_new(page, "jobs", jt_job_list_end(g_steal_pointer(&jobs), q->lazy));
}

static json_t *read_found(const struct jt_query *q, const char **values, const json_t *found,
                          const struct paging *paging, struct jt_error *err)
{
    /* Planning it would take longer than running it, and it only looks rows up by their keys. */
    if (jt_db_script(q->db, "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off", err) <
        0)
        return NULL;
    g_autofree char *sql = jt_format("%s%s", jt_sql_list_jobs_start, jt_sql_list_jobs);
    g_autofree char *list = json_dumps(found, JSON_COMPACT);
    values[FOUND] = list;
    g_autoptr(jt_result) result = jt_db_query(q->db, sql, (struct jt_params){ values, FOUND + 1 });
    json_auto_t *page = json_pack("{s[] sn}", "jobs", "next_cursor");
    if (read_jobs(page, q, result, paging, err) < 0 ||
        jt_db_script(q->db, "SET LOCAL plan_cache_mode TO DEFAULT; SET LOCAL enable_seqscan TO DEFAULT", err) < 0)
        return NULL;
    return json_incref(page);
}

static json_t *read_page(const struct jt_query *q, const struct paging *paging, struct jt_error *err)
{
    struct jt_filter f;
    if (jt_filter_read(&f, q->parameters, q->zone, err) < 0)
        return NULL;
    /* This is asked beforehand, so that the planner knows how much of the index it can skip. */
    json_auto_t *earliest =
        f.from[0] ? jt_db_rows(q->db, "SELECT to_json(earliest_start($1))", JT_PARAMS(f.from_time.text), err)
                  : json_array();
    if (!earliest)
        return NULL;
    g_autofree char *after = paging->after ? json_dumps(paging->after, JSON_COMPACT) : NULL;
    /* clang-format off */
    const char *values[WALK_PARAMS] = {
        JT_CHOICE(q->viewer, &f, f.from_time.text, f.to_time.text), after, JT_NUMBER_PARAM(paging->limit + 1),
        jt_text_at(q->parameters, "search"), JT_NUMBER_PARAM(place_of(paging->sort)),
        strcmp(paging->order, "asc") == 0 ? "true" : "false",
        json_string_value(json_array_get(paging->after, KEY_RANK)), json_string_value(json_array_get(earliest, 0)),
    };
    /* clang-format on */
    json_auto_t *found = walk(q->db, values, paging, err);
    return found ? read_found(q, values, found, paging, err) : NULL;
}

static json_t *answer(const struct jt_query *q, struct jt_error *err)
{
    struct paging paging;
    json_t *page = read_paging(&paging, q->parameters, err) < 0 ? NULL : read_page(q, &paging, err);
    json_decref(paging.after);
    return page;
}

static json_t *first_finding(const json_t *job)
{
    const json_t *first = json_array_get(jt_json_at(job, "findings"), 0);
    return first ? json_string(jt_text_at(first, "id")) : json_null();
}

static const char *const origins[] = { "scheduler", "self", NULL };

/* clang-format off */
static const struct jt_list_column columns[] = {
    { "Cluster", "cluster", JT_CELL_TEXT, 0, "The cluster that ran it.", 2, 4 },
    { "Job", "job_id", JT_CELL_TEXT, 0, "Its id, as people write it.", 1, 1 },
    { "Name", "name", JT_CELL_NAME, JT_NULLABLE, "The name that its user gave it.", 12, 2 },
    { "User", "user", JT_CELL_TEXT, JT_NULLABLE, "Who ran it.", 3, 3 },
    { NULL, "account", JT_CELL_TEXT, JT_NULLABLE, "The account that is charged." },
    { NULL, "partition", JT_CELL_TEXT, JT_NULLABLE, "Its partition or queue." },
    { NULL, "origin", JT_CELL_TEXT, 0, "Whether a scheduler ran it, or jobtally run.", .choices = origins },
    { NULL, "provisional", JT_CELL_FLAG, 0, "Whether its figures may still change." },
    { "State", "state", JT_CELL_TEXT, JT_NULLABLE, "How it ended, or that it is running.", 4, 5 },
    { NULL, "exit_code", JT_CELL_COUNT, JT_NULLABLE, "Its exit status." },
    { NULL, "submit", JT_CELL_TIME, JT_NULLABLE, "When it was submitted." },
    { "Start", "start", JT_CELL_TIME, 0, "When it started.", 5, 12, .sort = "start" },
    { NULL, "end", JT_CELL_TIME, JT_NULLABLE, "When it ended." },
    { "Elapsed", "elapsed_seconds", JT_CELL_SECONDS, 0, "How long it ran.", 6, 11, .sort = "elapsed" },
    { NULL, "time_limit_seconds", JT_CELL_SECONDS, JT_NULLABLE, "How long it was allowed to run." },
    { NULL, "allocated.nodes", JT_CELL_COUNT, JT_NULLABLE, "Nodes that it held." },
    { NULL, "allocated.cpus", JT_CELL_NUMBER, JT_NULLABLE, "CPUs that it held, as the scheduler counts them." },
    { "Cores", "allocated.cores", JT_CELL_NUMBER, JT_NULLABLE, "Physical cores that it held.", 7, 10 },
    { NULL, "allocated.gpus", JT_CELL_COUNT, JT_NULLABLE, "GPUs that it held." },
    { NULL, "allocated.memory_bytes", JT_CELL_SIZE, JT_NULLABLE, "Memory that it held." },
    { NULL, "charge.class", JT_CELL_TEXT, JT_NULLABLE, "The class of the rates that priced it." },
    { NULL, "charge.weight", JT_CELL_NUMBER, JT_NULLABLE, "That class's weight." },
    { NULL, "charge.core_hours", JT_CELL_NUMBER, JT_NULLABLE, "Cores times hours." },
    { "Charged h", "charge.charged_hours", JT_CELL_NUMBER, JT_NULLABLE, "What it costs.", 11, 9,
      .sort = "charged_hours" },
    { NULL, "cpu.used_seconds", JT_CELL_SECONDS, JT_NULLABLE, "CPU time, user plus system." },
    { "CPU", "cpu.efficiency", JT_CELL_PERCENT, JT_NULLABLE, "The share of its cores' time that it used.", 8, 6,
      .sort = "cpu_efficiency" },
    { NULL, "memory.peak_bytes", JT_CELL_SIZE, JT_NULLABLE, "The most memory that it used." },
    { "Mem", "memory.efficiency", JT_CELL_PERCENT, JT_NULLABLE, "The share of its memory that it used.", 9, 7,
      .sort = "memory_efficiency" },
    { "GPU", "gpu.utilization", JT_CELL_PERCENT, JT_NULLABLE, "The share of the time that its GPUs were busy.", 10,
      8, .sort = "gpu_utilization" },
    { NULL, "io.read_bytes", JT_CELL_SIZE, JT_NULLABLE, "What it read from storage." },
    { NULL, "io.write_bytes", JT_CELL_SIZE, JT_NULLABLE, "What it wrote to storage." },
    { NULL, "energy.joules", JT_CELL_JOULES, JT_NULLABLE, "The energy that was measured for it." },
    { NULL, "coverage", JT_CELL_PERCENT, JT_NULLABLE, "The share of it that samples cover." },
    { NULL, "findings", JT_CELL_NAMES, 0, "What its user could change. CSV has only the ids." },
    { "Finding", "finding", JT_CELL_TEXT, JT_PAGE_ONLY, .page_place = 13, .derive = first_finding },
    { 0 },
};
/* clang-format on */

static void fill_page(struct jt_page *page, const json_t *list)
{
    const char *cursor = jt_text_at(list, "next_cursor");
    jt_page_add_list(page, jt_jobs_question.lists, list);
    if (cursor && page->is_text)
        jt_page_printf(page, JT_BLOCK_PARAGRAPH, NULL, "There are more. Add: --cursor %s", cursor);
    else if (cursor)
        jt_page_add(page, JT_BLOCK_NOTE, NULL, "This is one page of the list.");
}

const struct jt_question jt_jobs_question = {
    .syntax = {
        .name = "jobtally jobs",
        .summary = "List jobs, newest first.",
        .examples = "  jobtally jobs --user alice --period 2026-03\n  jobtally jobs --state running --finding idle_gpu\n",
        .options = { jt_filter_options, paging_options },
    },
    .paths = { "/jobs" },
    .access = JT_FOR_ANY_IDENTITY,
    .schema = "Jobs",
    .web = { "/", "Jobs" },
    .answer = answer,
    .reads_runs = true,
    .lists = { { "jobs", columns, "JobSummary", "No jobs match." } },
    .title = "Jobs",
    .page = fill_page,
};
