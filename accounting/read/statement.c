#include "accounting/read/statement.h"

#include "accounting/read/books.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"

extern const char jt_sql_sum_statement[];

static int64_t day_or(const char *date, int64_t default_value)
{
    int64_t day;
    return date && jt_date_parse(date, &day) ? day : default_value;
}

/* Draws for finished runs before a day, going on from *next. */
static void draw_until(const struct jt_books *books, size_t *next, int64_t day)
{
    for (; *next < books->draw_count && !books->draws[*next].running && books->draws[*next].day < day; ++*next)
        jt_draw_down(&books->draws[*next], 1);
}

static void add_grants(json_t *grants, const struct jt_books *books, const struct jt_statement_terms *terms)
{
    const struct jt_payer *payer = jt_books_payer(books, terms->account);
    int64_t from = day_or(terms->from, INT64_MIN), to = day_or(terms->to, INT64_MAX);
    g_autofree jt_sum *opening = jt_alloc(payer->count, sizeof *opening);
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
}

json_t *jt_statement(struct jt_db *db, const struct jt_statement_terms *terms, struct jt_error *err)
{
    json_auto_t *sums = jt_db_rows(
        db, jt_sql_sum_statement,
        JT_PARAMS(terms->seen_user, terms->seen_accounts, terms->account, terms->as_of, terms->from, terms->to),
        err);
    if (!sums)
        return NULL;
    json_auto_t *statement = json_pack("{ss ss? ss? ss? s[]}", "account", terms->account, "from", terms->from, "to",
                                       terms->to, "as_of", terms->as_of, "grants");
    json_object_update(statement, json_array_get(sums, 0));
    for (enum jt_grant_unit unit = 0; terms->with_grants && unit < JT_GRANT_UNITS; unit++) {
        if (terms->as_of && unit == JT_GPU_HOURS)
            continue; /* GPU time is not in the ledger, so it is not known as of an earlier time */
        g_autoptr(jt_books) books = jt_books_read(db, terms->account, terms->as_of, unit, err);
        if (!books)
            return NULL;
        add_grants(json_object_get(statement, "grants"), books, terms);
    }
    return json_incref(statement);
}
