/* A page of jobs. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/charge/calendar.h"
#include "reports/documents/job_document.h"
#include "reports/questions/query.h"
#include "reports/questions/text.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

extern const char jt_sql_list_jobs_start[], jt_sql_list_jobs_walk[], jt_sql_list_jobs[];

enum { USUAL_LIMIT = 100, LIMIT_MAX = 10000 };

#define SORTS "start, elapsed, charged_hours, cpu_efficiency, memory_efficiency or gpu_utilization"

const struct jt_option jt_page_options[] = {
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
    json_t *key =
        json_pack("[ssssIsss]", jt_time_format(run->record.started_at).text, run->record.raw_id,
                  run->record.cluster, run->owner, (json_int_t)run->ordinal, rank, paging->sort, paging->order);
    char *plain = json_dumps(key, JSON_COMPACT), *coded = g_base64_encode((guchar *)plain, strlen(plain));
    json_t *cursor = json_stringn(g_strdelimit(g_strdelimit(coded, "+", '-'), "/", '_'), strcspn(coded, "="));
    g_free(coded);
    free(plain);
    json_decref(key);
    return cursor;
}

static int read_cursor(const char *cursor, struct paging *paging, struct jt_error *err)
{
    char *coded = jt_format("%s%.*s", cursor, (int)(-strlen(cursor) % 4), "===");
    size_t size;
    guchar *plain = g_base64_decode(g_strdelimit(g_strdelimit(coded, "-", '+'), "_", '/'), &size);
    paging->after = json_loadb((char *)plain, size, 0, NULL);
    g_free(plain);
    free(coded);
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
    int64_t limit = limit_text ? jt_parse_count(limit_text) : USUAL_LIMIT;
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

/* Takes one job's rows of list_jobs.sql, from *row on. */
static int add_job(json_t *page, const PGresult *rows, int *row, const struct paging *paging,
                   const struct jt_strings *sections, struct jt_error *err)
{
    enum { PLACE, RANK };
    struct jt_runs runs = { 0 };
    const char *place = PQgetvalue(rows, *row, PLACE), *rank = PQgetvalue(rows, *row, RANK);
    int result = 0;
    while (result == 0 && *row < PQntuples(rows) && strcmp(PQgetvalue(rows, *row, PLACE), place) == 0)
        result = jt_runs_from_result(&runs, rows, (*row)++, err);
    const struct jt_run **list = jt_alloc(runs.count, sizeof(const struct jt_run *));
    for (size_t i = 0; i < runs.count; i++)
        list[i] = &runs.items[i];
    if (result == 0 && runs.count) {
        json_t *jobs = json_object_get(page, "jobs");
        json_array_append_new(jobs, jt_job_document(list, runs.count, false, sections));
        if (json_array_size(jobs) == paging->limit && *row < PQntuples(rows))
            json_object_set_new(page, "next_cursor", cursor_after(list[runs.count - 1], rank, paging));
    }
    free(list);
    jt_runs_free(&runs);
    return result;
}

/* The parameters of list_jobs_start.sql, and room for those that follow. */
enum { SHARED_PARAMS = 16, EARLIEST = SHARED_PARAMS, OF_UNKNOWN_RANK, WALK_PARAMS, FOUND = SHARED_PARAMS };

static json_t *walk(struct jt_db *db, const char **values, bool to_unknown_ranks, size_t wanted,
                    struct jt_error *err)
{
    char *sql = jt_format("%s%s", jt_sql_list_jobs_start, jt_sql_list_jobs_walk);
    values[OF_UNKNOWN_RANK] = "false";
    json_t *found = jt_db_rows(db, sql, (struct jt_params){ values, WALK_PARAMS }, err);
    if (found && to_unknown_ranks && json_array_size(found) < wanted) {
        values[OF_UNKNOWN_RANK] = "true";
        json_t *more = jt_db_rows(db, sql, (struct jt_params){ values, WALK_PARAMS }, err);
        if (json_array_extend(found, more) < 0) {
            json_decref(found);
            found = NULL;
        }
        json_decref(more);
    }
    free(sql);
    return found;
}

/* Planning it would take longer than running it, and it only looks rows up by their keys. */
static PGresult *read_found(struct jt_db *db, const char **values, const json_t *found, struct jt_error *err)
{
    char *sql = jt_format("%s%s", jt_sql_list_jobs_start, jt_sql_list_jobs),
         *list = json_dumps(found, JSON_COMPACT);
    values[FOUND] = list;
    PGresult *rows =
        jt_db_binary_after(db, "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off",
                           sql, (struct jt_params){ values, FOUND + 1 }, err);
    free(list);
    free(sql);
    return rows;
}

static PGresult *read_rows(const struct jt_question *q, const struct jt_filter *f, const struct paging *paging,
                           struct jt_error *err)
{
    struct jt_short_text from = jt_time_format(jt_or(jt_date_start(q->zone, f->from), 0));
    struct jt_short_text to = jt_time_format(jt_or(jt_date_start(q->zone, f->to), 0));
    /* Asked beforehand, so that the planner knows how much of the index it leaves. */
    json_t *earliest = NULL;
    if (f->from[0] &&
        !(earliest = jt_db_rows(q->db, "SELECT to_json(earliest_start($1))", JT_PARAMS(from.text), err)))
        return NULL;
    char one_more[24], sort[24], *after = paging->after ? json_dumps(paging->after, JSON_COMPACT) : NULL;
    snprintf(one_more, sizeof one_more, "%zu", paging->limit + 1);
    snprintf(sort, sizeof sort, "%zu", place_of(paging->sort));
    /* clang-format off */
    const char *values[WALK_PARAMS] = {
        q->viewer->user, q->viewer->accounts, f->user, f->account, f->cluster, f->partition, f->state, f->finding,
        f->from[0] ? from.text : NULL, f->to[0] ? to.text : NULL, after, one_more, jt_text_at(q->parameters, "search"),
        sort, strcmp(paging->order, "asc") == 0 ? "true" : "false",
        json_string_value(json_array_get(paging->after, KEY_RANK)), json_string_value(json_array_get(earliest, 0)),
    };
    /* clang-format on */
    json_t *found = walk(q->db, values, place_of(paging->sort) > ALWAYS_KNOWN, paging->limit + 1, err);
    PGresult *rows = found ? read_found(q->db, values, found, err) : NULL;
    json_decref(found);
    json_decref(earliest);
    free(after);
    return rows;
}

static json_t *read_page(const struct jt_question *q, const struct jt_filter *f, const struct paging *paging,
                         struct jt_error *err)
{
    /* The jobs must still be there when their runs are read. A download has one snapshot for all of its pages. */
    bool own = !jt_db_in_transaction(q->db);
    if (own && jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    PGresult *rows = read_rows(q, f, paging, err);
    if (own && jt_db_end(q->db, rows ? 0 : -1, err) < 0) {
        PQclear(rows);
        return NULL;
    }
    json_t *page = rows ? json_pack("{s[] sn}", "jobs", "next_cursor") : NULL;
    int row = 0;
    for (size_t i = 0; page && i < paging->limit && row < PQntuples(rows); i++)
        if (add_job(page, rows, &row, paging, &q->settings->findings, err) < 0) {
            json_decref(page);
            page = NULL;
        }
    PQclear(rows);
    return page;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    struct jt_filter filter;
    struct paging paging;
    bool good =
        read_paging(&paging, q->parameters, err) == 0 && jt_filter_read(&filter, q->parameters, q->zone, err) == 0;
    json_t *page = good ? read_page(q, &filter, &paging, err) : NULL;
    json_decref(paging.after);
    return page;
}

const struct jt_query jt_jobs_query = { { jt_filter_options, jt_page_options }, answer, jt_jobs_text, jt_jobs_csv };
