#include "accounting/read/balances.h"

#include <inttypes.h>

#include "accounting/read/books.h"
#include "accounting/read/forecast.h"
#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

extern const char jt_sql_read_cached_balances[];

enum { REACH_DAYS = 2 * 366 }; /* how far a burn-down goes to either side of today */

static struct jt_books *open_and_draw(struct jt_db *db, struct jt_books_terms terms, struct jt_error *err)
{
    g_autoptr(jt_books) books = jt_books_open(db, terms, err);
    if (!books || jt_books_draw_all(books, err) < 0)
        return NULL;
    return g_steal_pointer(&books);
}

static struct jt_books_terms terms_for_today(const char *account, enum jt_grant_unit unit)
{
    return (struct jt_books_terms){ .unit = unit, .account = account, .from = INT64_MAX };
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

static json_t *sum_as_text(jt_sum sum)
{
    const int64_t piece = JT_MILLION * JT_MILLION * JT_MILLION;
    jt_sum size = sum < 0 ? -sum : sum;
    if (size < piece)
        return json_sprintf("%" PRId64, (int64_t)sum);
    return json_sprintf("%" PRId64 "%018" PRId64, (int64_t)(sum / piece), (int64_t)(size % piece));
}

static json_t *balance_of(const struct jt_books *books, const struct jt_payer *payer, const jt_sum *burn_by_grant,
                          int64_t runs_out)
{
    struct jt_grant funds = jt_payer_funds(payer, books->today);
    /* clang-format off */
    return json_pack("{ss ss so so so so so so so so}",
        "account", payer->account,
        "unit", books->unit,
        "granted_hours", jt_json_hours(funds.amount),
        "used_hours", jt_json_hours(funds.used),
        "running_hours", jt_json_hours(funds.running),
        "balance_hours", jt_json_hours(jt_grant_left(&funds)),
        "burn_hours_per_day", funds.amount ? jt_json_hours(burn_of(books, payer, burn_by_grant)) : json_null(),
        "runs_out", jt_json_day(runs_out),
        "to", jt_json_day(funds.amount ? funds.to : JT_UNKNOWN),
        "left_us", sum_as_text(jt_grant_left(&funds)));
    /* clang-format on */
}

static void add_balances(json_t *balances, const struct jt_books *books, const struct jt_payer *first, size_t count)
{
    if (!count)
        return;
    g_autofree jt_sum *burn = jt_alloc(books->grant_count, sizeof *burn);
    for (size_t p = 0; p < books->payer_count; p++)
        for (size_t i = 0; i < books->payers[p].count; i++)
            burn[books->payers[p].grants[i] - books->grants] += jt_payer_daily_use(&books->payers[p]);
    g_autofree int64_t *runs_out = jt_forecast(books, first, count);
    for (size_t p = 0; p < count; p++)
        json_array_append_new(balances, balance_of(books, &first[p], burn, runs_out[p]));
}

json_t *jt_balances_compute(struct jt_db *db, struct jt_error *err)
{
    json_auto_t *balances = json_array();
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++) {
        g_autoptr(jt_books) books = open_and_draw(db, terms_for_today(NULL, unit), err);
        if (!books)
            return NULL;
        add_balances(balances, books, books->payers, books->payer_count);
    }
    return json_incref(balances);
}

static json_t *all_balances(struct jt_db *db, struct jt_error *err)
{
    int64_t cached = jt_db_count(db, "SELECT FROM balance_lag WHERE usable AND complete", JT_NO_PARAMS, err);
    if (cached < 0)
        return NULL;
    if (cached)
        return jt_db_rows(db, "SELECT figures FROM balance ORDER BY unit, account", JT_NO_PARAMS, err);
    return jt_balances_compute(db, err);
}

/* `drawn` has for each unit the books that were last drawn, or NULL. They serve every account that is in them. */
static int add_account(json_t *balances, struct jt_db *db, const char *account, struct jt_books **drawn,
                       struct jt_error *err)
{
    json_auto_t *cache = jt_db_row(db, jt_sql_read_cached_balances, JT_PARAMS(account), err);
    if (!cache)
        return -1;
    if (json_is_true(json_object_get(cache, "complete")))
        return json_array_extend(balances, json_object_get(cache, "balances"));
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++) {
        if (drawn[unit] && !jt_books_payer(drawn[unit], account))
            g_clear_pointer(&drawn[unit], jt_books_close);
        if (!drawn[unit])
            drawn[unit] = open_and_draw(db, terms_for_today(account, unit), err);
        if (!drawn[unit])
            return -1;
        const struct jt_payer *payer = jt_books_payer(drawn[unit], account);
        add_balances(balances, drawn[unit], payer, payer ? 1 : 0);
    }
    return 0;
}

static json_t *balances_of(struct jt_db *db, const json_t *accounts, struct jt_error *err)
{
    json_t *balances = json_array();
    struct jt_books *drawn[JT_GRANT_UNITS] = { 0 };
    for (size_t i = 0; balances && i < json_array_size(accounts); i++)
        if (add_account(balances, db, json_string_value(json_array_get(accounts, i)), drawn, err) < 0)
            g_clear_pointer(&balances, json_decref);
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++)
        g_clear_pointer(&drawn[unit], jt_books_close);
    return balances;
}

json_t *jt_balances(struct jt_db *db, const json_t *accounts, struct jt_error *err)
{
    json_t *balances = accounts ? balances_of(db, accounts, err) : all_balances(db, err);
    for (size_t i = 0; i < json_array_size(balances); i++)
        json_object_del(json_array_get(balances, i), "left_us");
    return balances;
}

static int compare_ids(const void *a, const void *b)
{
    return jt_compare(((const struct jt_grant *)a)->id, ((const struct jt_grant *)b)->id);
}

json_t *jt_allocations_overspent(struct jt_db *db, struct jt_error *err)
{
    json_auto_t *list = json_array();
    for (enum jt_grant_unit unit = 0; unit < JT_GRANT_UNITS; unit++) {
        g_autoptr(jt_books) books = open_and_draw(db, (struct jt_books_terms){ unit, .from = JT_UNKNOWN }, err);
        if (!books)
            return NULL;
        /* The payers point into the grants, but nothing is drawn after this. */
        JT_SORT(books->grants, books->grant_count, compare_ids);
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

/* What a check needs to know of one unit. */
struct cover {
    bool ever_granted, granted_today;
    jt_sum left; /* may be too low, but only if it still pays for the job */
};

/* More use takes at most its own amount from a balance. So a cache that lags can still show that a job is paid for.
 * Returns whether it settles the question. */
static bool cover_from_cache(struct cover *cover, const json_t *cache, const char *unit, int64_t wanted)
{
    if (json_is_null(cache))
        return false;
    size_t i;
    const json_t *balance;
    json_array_foreach (json_object_get(cache, "balances"), i, balance) {
        if (!jt_text_equal(jt_text_at(balance, "unit"), unit))
            continue;
        jt_sum lag = jt_sum_parse(jt_text_at(json_object_get(cache, "lag_us"), unit));
        cover->ever_granted = true;
        cover->granted_today = jt_number_at(balance, "granted_hours") > 0;
        cover->left = jt_sum_parse(jt_text_at(balance, "left_us")) - lag;
    }
    return json_is_true(json_object_get(cache, "complete")) || !cover->granted_today ||
           cover->left >= MAX(wanted, 1);
}

static int find_cover(struct cover *cover, struct jt_db *db, const json_t *cache, struct jt_books_terms terms,
                      int64_t wanted, struct jt_error *err)
{
    *cover = (struct cover){ 0 };
    if (cover_from_cache(cover, cache, jt_grant_units[terms.unit], wanted))
        return 0;
    g_autoptr(jt_books) books = open_and_draw(db, terms, err);
    if (!books)
        return -1;
    const struct jt_payer *payer = jt_books_payer(books, terms.account);
    if (!payer)
        return 0;
    struct jt_grant funds = jt_payer_funds(payer, books->today);
    *cover = (struct cover){ true, funds.amount > 0, jt_grant_left(&funds) };
    return 0;
}

static json_t *refusal_for(const struct cover *cover, const char *account, const char *unit, int64_t wanted)
{
    if (!cover->granted_today)
        return json_sprintf("account %s has no grant of %s for today", account, unit);
    if (cover->left <= 0)
        return json_sprintf("account %s has no %s left", account, unit);
    if (cover->left < wanted)
        return json_sprintf("account %s has only %s %s left", account,
                            jt_format_number(jt_sum_hours(cover->left)).text, unit);
    return json_null();
}

json_t *jt_balance_refusal(struct jt_db *db, const char *account, int64_t charged_us, int64_t gpu_us,
                           struct jt_error *err)
{
    json_auto_t *cache = jt_db_row(db, jt_sql_read_cached_balances, JT_PARAMS(account), err);
    if (!cache)
        return NULL;
    struct cover charged, gpu;
    if (find_cover(&charged, db, cache, terms_for_today(account, JT_CHARGED_HOURS), charged_us, err) < 0)
        return NULL;
    if (charged.ever_granted) {
        json_t *refusal = refusal_for(&charged, account, "charged hours", charged_us);
        /* Spent GPU-hours do not stop a job without GPUs, unless they are all that the account has. */
        if (json_is_string(refusal) || !gpu_us)
            return refusal;
    }
    if (find_cover(&gpu, db, cache, terms_for_today(account, JT_GPU_HOURS), gpu_us, err) < 0)
        return NULL;
    if (gpu.ever_granted)
        return refusal_for(&gpu, account, "GPU-hours", gpu_us);
    return charged.ever_granted ? json_null() : json_sprintf("account %s has no grant", account);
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

/* Today takes all use that remains, so that its point equals the balance. */
static int draw_through(struct jt_books *books, int64_t day, struct jt_error *err)
{
    if (day < books->today)
        return jt_books_draw_until(books, day + 1, err);
    return day == books->today ? jt_books_draw_all(books, err) : 0;
}

static int add_days(json_t *days, struct jt_books *books, const struct jt_payer *payer, struct jt_error *err)
{
    int64_t first = books->today;
    for (size_t i = 0; i < payer->count; i++)
        if (jt_grant_holds(payer->grants[i], books->today))
            first = jt_min(first, payer->grants[i]->from);
    first = jt_max(first, books->today - REACH_DAYS);
    int64_t end = jt_min(jt_payer_funds(payer, books->today).to, books->today + REACH_DAYS);
    if (jt_books_draw_until(books, first, err) < 0)
        return -1;
    for (int64_t day = first; day < end; day++) {
        struct jt_grant before = jt_payer_funds(payer, day);
        if (draw_through(books, day, err) < 0)
            return -1;
        struct jt_grant after = jt_payer_funds(payer, day);
        bool has_come = day <= books->today;
        /* clang-format off */
        json_array_append_new(days, json_pack("{so so so so}",
            "day", jt_json_day(day),
            "used_hours", has_come ? jt_json_hours(after.used - before.used) : json_null(),
            "balance_hours", has_come ? jt_json_hours(jt_grant_left(&after)) : json_null(),
            "even_hours", jt_json_hours(even_at_end_of(payer, day))));
        /* clang-format on */
    }
    return 0;
}

int jt_balance_add_days(json_t *balance, struct jt_db *db, struct jt_error *err)
{
    const char *account = jt_text_at(balance, "account");
    bool gpu = jt_text_equal(jt_text_at(balance, "unit"), jt_grant_units[JT_GPU_HOURS]);
    g_autoptr(jt_books) books =
        jt_books_open(db, terms_for_today(account, gpu ? JT_GPU_HOURS : JT_CHARGED_HOURS), err);
    if (!books)
        return -1;
    json_t *days = json_array();
    json_object_set_new(balance, "days", days);
    const struct jt_payer *payer = jt_books_payer(books, account);
    return payer ? add_days(days, books, payer, err) : 0;
}
