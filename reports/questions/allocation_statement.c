/* One account's charges, refunds and grants over a period. */
#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

extern const char jt_sql_sum_statement[];

const struct jt_option jt_allocation_period_options[] = {
    { "from", "DATE", "from this day on (YYYY-MM-DD)" },
    { "to", "DATE", "before this day" },
    { "period", "PERIOD", "2026, 2026-Q1, 2026-03 or last-month" },
    { 0 },
};

const struct jt_option jt_allocation_statement_options[] = {
    { "as-of", "TIME", "leave out what was posted later" },
    { 0 },
};

static int64_t day_or(const char *date, int64_t default_value)
{
    int64_t day;
    return *date && jt_date_parse(date, &day) ? day : default_value;
}

/* Draws for finished runs before a day, going on from *next. */
static void draw_until(const struct jt_books *books, size_t *next, int64_t day)
{
    for (; *next < books->draw_count && !books->draws[*next].running && books->draws[*next].day < day; ++*next)
        jt_draw_down(&books->draws[*next], 1);
}

static void add_grants(json_t *grants, const struct jt_books *books, const char *account,
                       const struct jt_filter *period)
{
    const struct jt_payer *payer = jt_books_payer(books, account);
    int64_t from = day_or(period->from, INT64_MIN), to = day_or(period->to, INT64_MAX);
    jt_sum *opening = jt_alloc(payer->count, sizeof *opening);
    size_t next = 0;
    draw_until(books, &next, from);
    for (size_t i = 0; i < payer->count; i++)
        opening[i] = jt_grant_left(payer->grants[i]);
    draw_until(books, &next, to);
    for (size_t i = 0; i < payer->count; i++) {
        const struct jt_grant *grant = payer->grants[i];
        if (grant->to <= from || grant->from >= to)
            continue;
        /* clang-format off */
        json_array_append_new(grants, json_pack("{sI ss ss so so so so so so}",
            "id", (json_int_t)grant->id,
            "account", grant->account,
            "unit", books->unit,
            "from", jt_json_day(grant->from),
            "to", jt_json_day(grant->to),
            "granted_hours", jt_json_hours(grant->amount),
            "opening_hours", jt_json_hours(opening[i]),
            "used_hours", jt_json_hours(opening[i] - jt_grant_left(grant)),
            "closing_hours", jt_json_hours(jt_grant_left(grant))));
        /* clang-format on */
    }
    free(opening);
}

static int fill(json_t *document, const struct jt_question *q, const char *account, const struct jt_filter *period,
                const char *as_of, struct jt_error *err)
{
    const char *from = period->from[0] ? period->from : NULL, *to = period->to[0] ? period->to : NULL;
    int seen = jt_sees_funds(q->db, q->viewer, account, err);
    json_t *sums = seen < 0
                       ? NULL
                       : jt_db_rows(q->db, jt_sql_sum_statement,
                                    JT_PARAMS(q->viewer->user, q->viewer->accounts, account, as_of, from, to), err);
    if (!sums)
        return -1;
    json_object_update_new(document, json_pack("{ss ss? ss? ss? s[]}", "account", account, "from", from, "to", to,
                                               "as_of", as_of, "grants"));
    json_object_update(document, json_array_get(sums, 0));
    json_decref(sums);
    int result = 0;
    /* GPU time is not in the ledger, so it cannot be wound back. */
    for (enum jt_grant_unit unit = 0; seen && result == 0 && unit < (as_of ? JT_GPU_HOURS : JT_GRANT_UNITS);
         unit++) {
        struct jt_books books;
        if ((result = jt_books_read(&books, q->db, account, as_of, unit, err)) == 0)
            add_grants(json_object_get(document, "grants"), &books, account, period);
        jt_books_free(&books);
    }
    return result;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    const char *account = jt_account_asked(q, err), *typed = jt_text_at(q->parameters, "as-of");
    struct jt_filter period;
    if (!account || jt_filter_read(&period, q->parameters, q->zone, err) < 0)
        return NULL;
    int64_t as_of = typed ? jt_moment_parse(typed, q->zone, err) : 0;
    if (!jt_known(as_of) || jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    json_t *document = json_object();
    struct jt_short_text moment = jt_time_format(jt_max(as_of, 0));
    if (jt_db_end(q->db, fill(document, q, account, &period, typed ? moment.text : NULL, err), err) == 0)
        return document;
    json_decref(document);
    return NULL;
}

const struct jt_query jt_allocation_statement_query = {
    { jt_allocation_account_options, jt_allocation_period_options, jt_allocation_statement_options },
    answer,
    jt_allocation_statement_text
};
