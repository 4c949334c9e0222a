#include "reports/questions/burn_down.h"

#include "accounting/read/books.h"
#include "lib/base/number.h"
#include "reports/questions/allocations.h"
#include "reports/render/csv.h"
#include "reports/render/values.h"

enum { REACH_DAYS = 2 * 366 }; /* to either side of today, for grants without a real start or end */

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

/* Draws in the balance's own order, and today all that is left, so that today's point is the balance. Returns how
 * many are drawn by now. */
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
        bool come = day <= books->today;
        json_array_append_new(days,
                              json_pack("{so so so so}", "day", jt_json_day(day), "used_hours",
                                        come ? jt_json_hours(after.used - before.used) : json_null(),
                                        "balance_hours", come ? jt_json_hours(jt_grant_left(&after)) : json_null(),
                                        "even_hours", jt_json_hours(even_at_end_of(payer, day))));
    }
    return days;
}

static int add_days(json_t *balance, struct jt_db *db, struct jt_error *err)
{
    const char *account = jt_text_at(balance, "account");
    bool gpu = jt_text_equal(jt_text_at(balance, "unit"), jt_grant_units[JT_GPU_HOURS]);
    struct jt_books books;
    int result = jt_books_read(&books, db, account, NULL, gpu ? JT_GPU_HOURS : JT_CHARGED_HOURS, err);
    if (result == 0)
        json_object_set_new(balance, "days", days_of(&books, jt_books_payer(&books, account)));
    jt_books_free(&books);
    return result;
}

static json_t *answer(const struct jt_question *q, struct jt_error *err)
{
    /* One snapshot, so that the line ends at the balance while ingest writes. */
    if (jt_db_begin_reading(q->db, err) < 0)
        return NULL;
    json_t *document = jt_balances_query.answer(q, err), *balances = json_object_get(document, "balances");
    size_t count = json_array_size(balances);
    int result = document ? 0 : -1;
    for (size_t i = 0; result == 0 && count <= JT_BURN_DOWNS_MAX && i < count; i++)
        if (jt_number_at(json_array_get(balances, i), "granted_hours") > 0)
            result = add_days(json_array_get(balances, i), q->db, err);
    if (jt_db_end(q->db, result, err) == 0)
        return document;
    json_decref(document);
    return NULL;
}

static char *csv_of(const json_t *document)
{
    return jt_csv_of(
        "account unit granted_hours used_hours running_hours balance_hours burn_hours_per_day runs_out to",
        jt_json_at(document, "balances"));
}

const struct jt_query jt_burn_down_query = { { jt_allocation_account_options }, answer, jt_balances_text, csv_of };
