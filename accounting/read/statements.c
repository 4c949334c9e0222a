#include "accounting/read/statements.h"

#include "accounting/read/books.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

extern const char jt_sql_holds_gpu_time[], jt_sql_sum_statement[];

static int64_t day_or(const char *date, int64_t default_value)
{
    int64_t day;
    return date && jt_date_parse(date, &day) ? day : default_value;
}

static int add_grants(json_t *grants, struct jt_db *db, const struct jt_statement_terms *terms,
                      enum jt_grant_unit unit, struct jt_error *err)
{
    int64_t from = day_or(terms->from, JT_UNKNOWN), to = day_or(terms->to, INT64_MAX);
    g_autoptr(jt_books) books =
        jt_books_open(db, (struct jt_books_terms){ unit, terms->account, terms->as_of, from }, err);
    if (!books)
        return -1;
    const struct jt_payer *payer = jt_books_payer(books, terms->account);
    if (!payer)
        return 0;
    if (jt_books_draw_until(books, from, err) < 0)
        return -1;
    g_autofree jt_sum *opening = jt_alloc(payer->count, sizeof *opening);
    for (size_t i = 0; i < payer->count; i++)
        opening[i] = jt_grant_left(payer->grants[i]);
    if (jt_books_draw_until(books, to, err) < 0)
        return -1;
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
    return 0;
}

/* The accounts are looked up first, since their number decides how the ledger is best read. */
static json_t *sum_entries(struct jt_db *db, const struct jt_statement_terms *terms, bool has_gpu_time,
                           struct jt_error *err)
{
    const char *sql =
        "SELECT to_json(ARRAY(SELECT $1::text UNION SELECT account FROM descendants(ARRAY[$1], $2))::text)";
    json_auto_t *accounts = jt_db_row(db, sql, JT_PARAMS(terms->account, terms->as_of), err);
    if (!accounts)
        return NULL;
    struct jt_params params = JT_PARAMS(terms->seen_user, terms->seen_accounts, json_string_value(accounts),
                                        terms->as_of, terms->from, terms->to, has_gpu_time ? "true" : "false");
    return jt_db_row(db, jt_sql_sum_statement, params, err);
}

json_t *jt_statement(struct jt_db *db, const struct jt_statement_terms *terms, struct jt_error *err)
{
    int64_t has_gpu_time = jt_db_count(db, jt_sql_holds_gpu_time, JT_PARAMS(terms->as_of), err);
    if (has_gpu_time < 0)
        return NULL;
    json_auto_t *sums = sum_entries(db, terms, has_gpu_time > 0, err);
    if (!sums)
        return NULL;
    json_auto_t *statement = json_pack("{ss ss? ss? ss? s[]}", "account", terms->account, "from", terms->from, "to",
                                       terms->to, "as_of", terms->as_of, "grants");
    json_object_update(statement, sums);
    if (!terms->with_grants)
        return json_incref(statement);
    json_t *grants = json_object_get(statement, "grants");
    if (add_grants(grants, db, terms, JT_CHARGED_HOURS, err) < 0)
        return NULL;
    if (has_gpu_time && add_grants(grants, db, terms, JT_GPU_HOURS, err) < 0)
        return NULL;
    return json_incref(statement);
}
