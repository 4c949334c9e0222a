#include "accounting/read/balances.h"

#include <inttypes.h>

#include "accounting/read/books.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

extern const char jt_sql_sum_statement[];

enum {
    FORECAST_DAYS = 3660,
    REACH_DAYS = 2 * 366, /* how far a burn-down goes to either side of today */
};

/* For each payer, a draw of its mean use over the last whole days. The caller frees them. */
static struct jt_draw *daily_draws(const struct jt_books *books)
{
    struct jt_draw *daily = jt_alloc(books->payer_count, sizeof *daily);
    for (size_t i = 0; i < books->draw_count; i++) {
        const struct jt_draw *draw = &books->draws[i];
        if (draw->day >= books->today - JT_BURN_DAYS && draw->day < books->today)
            daily[draw->payer - books->payers].amount += draw->amount;
    }
    for (size_t p = 0; p < books->payer_count; p++) {
        daily[p].payer = &books->payers[p];
        daily[p].amount = daily[p].amount > 0 ? daily[p].amount / JT_BURN_DAYS : 0;
    }
    return daily;
}

/* The daily use of all who share the payer's present grants. Those grants lie on one line of the account tree, so
 * the most widely shared one includes the use of the others. */
static jt_sum burn_of(const struct jt_books *books, const struct jt_payer *payer, const jt_sum *by_grant)
{
    jt_sum burn = 0;
    for (size_t i = 0; i < payer->count; i++)
        if (jt_grant_holds(payer->grants[i], books->today) && by_grant[payer->grants[i] - books->grants] > burn)
            burn = by_grant[payer->grants[i] - books->grants];
    return burn;
}

static json_t *balance_of(const struct jt_books *books, const struct jt_payer *payer, const jt_sum *burn_by_grant)
{
    struct jt_grant funds = jt_payer_funds(payer, books->today);
    /* clang-format off */
    return json_pack("{ss ss so so so so so sn so}",
        "account", payer->account,
        "unit", books->unit,
        "granted_hours", jt_json_hours(funds.amount),
        "used_hours", jt_json_hours(funds.used),
        "running_hours", jt_json_hours(funds.running),
        "balance_hours", jt_json_hours(jt_grant_left(&funds)),
        "burn_hours_per_day", funds.amount ? jt_json_hours(burn_of(books, payer, burn_by_grant)) : json_null(),
        "runs_out",
        "to", jt_json_day(funds.amount ? funds.to : JT_UNKNOWN));
    /* clang-format on */
}

/* Goes on drawing from tomorrow, and puts into each payer's row the first day that ends with nothing left. */
static void forecast(const struct jt_books *books, struct jt_draw *daily, json_t *rows)
{
    int64_t end = 0;
    for (size_t g = 0; g < books->grant_count; g++)
        end = jt_max(end, jt_min(books->grants[g].to, books->today + FORECAST_DAYS));
    for (int64_t day = books->today; day < end; day++) {
        for (size_t p = 0; p < books->payer_count; p++) {
            struct jt_grant funds = jt_payer_funds(&books->payers[p], day);
            json_t *row = json_array_get(rows, p);
            if (funds.amount && jt_grant_left(&funds) <= 0 && json_is_null(json_object_get(row, "runs_out")))
                json_object_set_new(row, "runs_out", jt_json_day(day));
            daily[p].day = day + 1;
        }
        jt_draw_down(daily, books->payer_count);
    }
}

static void add_balances(json_t *balances, const struct jt_books *books, const char *account)
{
    g_autofree struct jt_draw *daily = daily_draws(books);
    g_autofree jt_sum *burn = jt_alloc(books->grant_count, sizeof *burn);
    json_auto_t *rows = json_array();
    for (size_t p = 0; p < books->payer_count; p++)
        for (size_t i = 0; i < books->payers[p].count; i++)
            burn[books->payers[p].grants[i] - books->grants] += daily[p].amount;
    for (size_t p = 0; p < books->payer_count; p++)
        json_array_append_new(rows, balance_of(books, &books->payers[p], burn));
    forecast(books, daily, rows);
    for (size_t p = 0; p < books->payer_count; p++)
        if (books->payers[p].count && (!account || jt_text_equal(account, books->payers[p].account)))
            json_array_append(balances, json_array_get(rows, p));
}

static struct jt_books *read_and_draw(struct jt_db *db, const char *account, enum jt_grant_unit unit,
                                      struct jt_error *err)
{
    struct jt_books *books = jt_books_read(db, account, NULL, unit, err);
    if (books)
        jt_draw_down(books->draws, books->draw_count);
    return books;
}

json_t *jt_balances(struct jt_db *db, const char *account, struct jt_error *err)
{
    json_auto_t *balances = json_array();
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++) {
        g_autoptr(jt_books) books = read_and_draw(db, account, unit, err);
        if (!books)
            return NULL;
        add_balances(balances, books, account);
    }
    return json_incref(balances);
}

json_t *jt_allocations_overspent(struct jt_db *db, struct jt_error *err)
{
    json_auto_t *list = json_array();
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++) {
        g_autoptr(jt_books) books = read_and_draw(db, NULL, unit, err);
        if (!books)
            return NULL;
        for (size_t g = 0; g < books->grant_count; g++) {
            const struct jt_grant *grant = &books->grants[g];
            if (grant->used <= grant->amount)
                continue;
            json_t *message = json_sprintf("grant %" PRId64 " of %s hours is overspent by %s", grant->id,
                                           jt_format_number(jt_sum_hours(grant->amount)).text,
                                           jt_format_number(jt_sum_hours(grant->used - grant->amount)).text);
            json_array_append_new(
                list, json_pack("{ss ss so}", "account", grant->account, "unit", books->unit, "message", message));
        }
    }
    return json_incref(list);
}

static json_t *refusal_in(const struct jt_books *books, const char *account, const char *unit, int64_t wanted)
{
    struct jt_grant funds = jt_payer_funds(jt_books_payer(books, account), books->today);
    jt_sum left = jt_grant_left(&funds);
    if (!funds.amount)
        return json_sprintf("account %s has no grant of %s for today", account, unit);
    if (left <= 0)
        return json_sprintf("account %s has no %s left", account, unit);
    if (left < wanted)
        return json_sprintf("account %s has only %s %s left", account, jt_format_number(jt_sum_hours(left)).text,
                            unit);
    return json_null();
}

json_t *jt_balance_refusal(struct jt_db *db, const char *account, int64_t charged_us, int64_t gpu_us,
                           struct jt_error *err)
{
    g_autoptr(jt_books) charged = read_and_draw(db, account, JT_CHARGED_HOURS, err);
    if (!charged)
        return NULL;
    bool has_charged_hours = jt_books_payer(charged, account)->count > 0;
    if (has_charged_hours) {
        json_t *refusal = refusal_in(charged, account, "charged hours", charged_us);
        /* Spent GPU-hours do not stop a job without GPUs, unless they are all that the account has. */
        if (json_is_string(refusal) || !gpu_us)
            return refusal;
    }
    g_autoptr(jt_books) gpu = read_and_draw(db, account, JT_GPU_HOURS, err);
    if (!gpu)
        return NULL;
    if (jt_books_payer(gpu, account)->count)
        return refusal_in(gpu, account, "GPU-hours", gpu_us);
    return has_charged_hours ? json_null() : json_sprintf("account %s has no grant", account);
}

static jt_sum even_at_end_of(const struct jt_payer *payer, int64_t day)
{
    jt_sum left = 0;
    for (size_t i = 0; i < payer->count; i++) {
        const struct jt_grant *grant = payer->grants[i];
        if (jt_grant_holds(grant, day))
            left += grant->amount * (grant->to - day - 1) / (grant->to - grant->from);
    }
    return left;
}

/* Draws the use up to the end of a day, and returns how many draws are done. Today takes all that remain, so that
 * its point equals the balance. */
static size_t draw_through(const struct jt_books *books, size_t drawn, int64_t day)
{
    for (; drawn < books->draw_count; drawn++) {
        const struct jt_draw *draw = &books->draws[drawn];
        if (day < books->today && (draw->running || draw->day > day))
            break;
        jt_draw_down(draw, 1);
    }
    return drawn;
}

static json_t *days_of(const struct jt_books *books, const struct jt_payer *payer)
{
    int64_t first = books->today, end = jt_payer_funds(payer, books->today).to;
    for (size_t i = 0; i < payer->count; i++)
        if (jt_grant_holds(payer->grants[i], books->today))
            first = jt_min(first, payer->grants[i]->from);
    first = jt_max(first, books->today - REACH_DAYS);
    json_t *days = json_array();
    size_t drawn = draw_through(books, 0, first - 1);
    for (int64_t day = first; day < jt_min(end, books->today + REACH_DAYS); day++) {
        struct jt_grant before = jt_payer_funds(payer, day);
        drawn = draw_through(books, drawn, day);
        struct jt_grant after = jt_payer_funds(payer, day);
        bool has_come = day <= books->today;
        json_array_append_new(days, json_pack("{so so so so}", "day", jt_json_day(day), "used_hours",
                                              has_come ? jt_json_hours(after.used - before.used) : json_null(),
                                              "balance_hours",
                                              has_come ? jt_json_hours(jt_grant_left(&after)) : json_null(),
                                              "even_hours", jt_json_hours(even_at_end_of(payer, day))));
    }
    return days;
}

int jt_balance_add_days(json_t *balance, struct jt_db *db, struct jt_error *err)
{
    const char *account = jt_text_at(balance, "account");
    bool gpu = jt_text_equal(jt_text_at(balance, "unit"), jt_grant_units[JT_GPU_HOURS]);
    g_autoptr(jt_books) books = jt_books_read(db, account, NULL, gpu ? JT_GPU_HOURS : JT_CHARGED_HOURS, err);
    if (!books)
        return -1;
    json_object_set_new(balance, "days", days_of(books, jt_books_payer(books, account)));
    return 0;
}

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
