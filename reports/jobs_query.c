/* A page of jobs, newest first. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/db/calendar.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"
#include "reports/csv.h"
#include "reports/job_document.h"
#include "reports/query.h"
#include "reports/text.h"
#include "reports/values.h"

extern const char jt_sql_list_jobs[];

enum { USUAL_LIMIT = 100, LIMIT_MAX = 10000 };

const struct jt_option jt_page_options[] = {
    { "limit", "N", "jobs on a page (default: 100, at most 10000)" },
    { "cursor", "CURSOR", "go on where the last page ended" },
    { 0 },
};

/* The sort key of the page's last job, as JSON in base64url. Holding it gives no right to see anything. */
static json_t *cursor_after(const struct jt_run *run)
{
    json_t *key = json_pack("[ssssI]", jt_time_format(run->said.started_at).text, run->said.raw_id,
                            run->said.cluster, run->owner, (json_int_t)run->ordinal);
    char *plain = json_dumps(key, JSON_COMPACT), *coded = g_base64_encode((guchar *)plain, strlen(plain));
    json_t *cursor = json_stringn(g_strdelimit(g_strdelimit(coded, "+", '-'), "/", '_'), strcspn(coded, "="));
    g_free(coded);
    free(plain);
    json_decref(key);
    return cursor;
}

/* Gives the key as JSON for the caller to free. */
static int read_cursor(const char *cursor, char **key_text, struct jt_error *err)
{
    char *coded = jt_format("%s%.*s", cursor, (int)(-strlen(cursor) % 4), "===");
    size_t size;
    guchar *plain = g_base64_decode(g_strdelimit(g_strdelimit(coded, "-", '+'), "_", '/'), &size);
    json_t *key = json_loadb((char *)plain, size, 0, NULL);
    const char *start, *text;
    json_int_t ordinal;
    bool good = json_unpack(key, "[ssssI!]", &start, &text, &text, &text, &ordinal) == 0 &&
                jt_known(jt_time_parse(start)) && strcmp(start, jt_time_format(jt_time_parse(start)).text) == 0;
    *key_text = good ? json_dumps(key, JSON_COMPACT) : NULL;
    json_decref(key);
    g_free(plain);
    free(coded);
    return good ? 0 : jt_fail(err, EINVAL, "the cursor is not one that an earlier page gave");
}

static int add_job(json_t *page, const json_t *rows, bool last_of_page, struct jt_error *err)
{
    struct jt_runs runs = { 0 };
    int result = jt_runs_from_rows(&runs, rows, err);
    const struct jt_run **list = jt_alloc(runs.count, sizeof(const struct jt_run *));
    for (size_t i = 0; i < runs.count; i++)
        list[i] = &runs.items[i];
    if (result == 0 && runs.count) {
        json_array_append_new(json_object_get(page, "jobs"), jt_job_document(list, runs.count, false));
        if (last_of_page)
            json_object_set_new(page, "next_cursor", cursor_after(list[runs.count - 1]));
    }
    free(list);
    jt_runs_free(&runs);
    return result;
}

static json_t *read_page(const struct jt_question *q, const struct jt_filter *f, const char *after, size_t limit,
                         struct jt_error *err)
{
    char one_more[24];
    snprintf(one_more, sizeof one_more, "%zu", limit + 1);
    struct jt_short_text from = jt_time_format(jt_or(jt_date_start(q->zone, f->from), 0));
    struct jt_short_text to = jt_time_format(jt_or(jt_date_start(q->zone, f->to), 0));
    json_t *rows = jt_db_rows(q->db, jt_sql_list_jobs,
                              JT_PARAMS(q->viewer->user, q->viewer->account, f->user, f->account, f->cluster,
                                        f->partition, f->state, f->finding, f->from[0] ? from.text : NULL,
                                        f->to[0] ? to.text : NULL, after, one_more),
                              err);
    json_t *page = rows ? json_pack("{s[] sn}", "jobs", "next_cursor") : NULL;
    for (size_t i = 0; page && i < limit && i < json_array_size(rows); i++)
        if (add_job(page, json_array_get(rows, i), i + 1 == limit && json_array_size(rows) > limit, err) < 0) {
            json_decref(page);
            page = NULL;
        }
    json_decref(rows);
    return page;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *limit_text = jt_text_at(q->parameters, "limit"), *cursor = jt_text_at(q->parameters, "cursor");
    int64_t limit = limit_text ? jt_parse_count(limit_text) : USUAL_LIMIT;
    struct jt_filter filter;
    char *after = NULL;
    if (limit < 1 || limit > LIMIT_MAX) {
        jt_fail(err, EINVAL, "limit = \"%.40s\" is not a number from 1 to %d", limit_text, LIMIT_MAX);
        return NULL;
    }
    if (jt_filter_read(&filter, q->parameters, q->zone, err) < 0 ||
        (cursor && read_cursor(cursor, &after, err) < 0))
        return NULL;
    json_t *page = read_page(q, &filter, after, (size_t)limit, err);
    free(after);
    return page;
}

const struct jt_query jt_jobs_query = { { jt_filter_options, jt_page_options }, answer, jt_jobs_text, jt_jobs_csv };
