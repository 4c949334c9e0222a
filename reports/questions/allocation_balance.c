/* What accounts have left, how fast it goes, and who has overspent. */
#include <inttypes.h>

#include "accounting/read/books.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "reports/questions/allocations.h"
#include "reports/render/values.h"

extern const char jt_sql_keep_seen_funds[];

enum { FORECAST_DAYS = 3660 };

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

/* Of all that share the payer's present grants. These lie on one line of the tree, so the widest takes in the rest.
 */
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
    struct jt_draw *daily = daily_draws(books);
    jt_sum *burn = jt_alloc(books->grant_count, sizeof *burn);
    json_t *rows = json_array();
    for (size_t p = 0; p < books->payer_count; p++)
        for (size_t i = 0; i < books->payers[p].count; i++)
            burn[books->payers[p].grants[i] - books->grants] += daily[p].amount;
    for (size_t p = 0; p < books->payer_count; p++)
        json_array_append_new(rows, balance_of(books, &books->payers[p], burn));
    forecast(books, daily, rows);
    for (size_t p = 0; p < books->payer_count; p++)
        if (books->payers[p].count && (!account || jt_text_equal(account, books->payers[p].account)))
            json_array_append(balances, json_array_get(rows, p));
    json_decref(rows);
    free(burn);
    free(daily);
}

static void add_overspent(json_t *list, const struct jt_books *books, const char *account)
{
    (void)account;
    for (size_t g = 0; g < books->grant_count; g++) {
        const struct jt_grant *grant = &books->grants[g];
        if (grant->used > grant->amount)
            json_array_append_new(
                list, json_pack("{ss ss so}", "account", grant->account, "unit", books->unit, "message",
                                json_sprintf("grant %" PRId64 " of %s hours is overspent by %s", grant->id,
                                             jt_format_number(jt_sum_hours(grant->amount)).text,
                                             jt_format_number(jt_sum_hours(grant->used - grant->amount)).text)));
    }
}

/* An array of what `add` makes of each unit's books, once all use is drawn. */
static json_t *over_units(struct jt_db *db, const char *account,
                          void (*add)(json_t *, const struct jt_books *, const char *), struct jt_error *err)
{
    json_t *list = json_array();
    for (enum jt_grant_unit unit = 0; list && unit < JT_GRANT_UNITS; unit++) {
        struct jt_books books;
        if (jt_books_read(&books, db, account, NULL, unit, err) == 0) {
            jt_draw_down(books.draws, books.draw_count);
            add(list, &books, account);
        } else {
            json_decref(list);
            list = NULL;
        }
        jt_books_free(&books);
    }
    return list;
}

static json_t *only_seen(struct jt_db *db, const struct jt_viewer *viewer, json_t *balances, struct jt_error *err)
{
    if (jt_viewer_is_admin(viewer))
        return json_incref(balances);
    char *text = json_dumps(balances, JSON_COMPACT);
    json_t *seen = jt_db_rows(db, jt_sql_keep_seen_funds, JT_PARAMS(viewer->user, viewer->accounts, text), err);
    free(text);
    return seen;
}

json_t *jt_allocation_balances(struct jt_db *db, const struct jt_viewer *viewer, const char *account,
                               struct jt_error *err)
{
    json_t *all = over_units(db, account, add_balances, err);
    json_t *seen = all ? only_seen(db, viewer, all, err) : NULL;
    json_decref(all);
    return seen ? json_pack("{so}", "balances", seen) : NULL;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    return jt_allocation_balances(q->db, q->viewer, jt_text_at(q->parameters, "account"), err);
}

const struct jt_query jt_balances_query = { { jt_allocation_account_options }, answer, jt_balances_text };

json_t *jt_allocations_overspent(struct jt_db *db, struct jt_error *err)
{
    return over_units(db, NULL, add_overspent, err);
}
