#include "accounting/read/books.h"

#include <glib.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/times.h"
#include "model/charge/charge.h"
#include "reports/render/values.h"

extern const char jt_sql_read_draws[];

const char *const jt_grant_units[JT_GRANT_UNITS] = { "charged_hours", "gpu_hours" };

static jt_sum sum_parse(const char *text)
{
    jt_sum sum = 0;
    for (const char *digit = text + (*text == '-'); *digit; digit++)
        sum = sum * 10 + (*digit - '0');
    return *text == '-' ? -sum : sum;
}

static int64_t integer_at(const json_t *json, const char *key)
{
    return json_integer_value(json_object_get(json, key));
}

int jt_books_read(struct jt_books *books, struct jt_db *db, const char *account, const char *as_of,
                  enum jt_grant_unit unit, struct jt_error *err)
{
    *books = (struct jt_books){ .unit = jt_grant_units[unit] };
    books->rows =
        jt_db_rows(db, jt_sql_read_draws, JT_PARAMS(account, as_of, books->unit, G_STRINGIFY(JT_BURN_DAYS)), err);
    if (!books->rows)
        return -1;
    json_t *all = json_array_get(books->rows, 0), *item, *place;
    size_t i, j;
    books->today = integer_at(all, "today");
    json_array_foreach (json_object_get(all, "grants"), i, item) {
        struct jt_grant *grant = JT_PUSH(books->grants, books->grant_count);
        *grant = (struct jt_grant){ integer_at(item, "id"), integer_at(item, "from"), integer_at(item, "to"),
                                    jt_text_at(item, "account"), integer_at(item, "amount_us") };
    }
    json_array_foreach (json_object_get(all, "accounts"), i, item) {
        struct jt_payer *payer = JT_PUSH(books->payers, books->payer_count);
        payer->account = jt_text_at(item, "account");
        payer->count = json_array_size(json_object_get(item, "grants"));
        payer->grants = jt_alloc(payer->count, sizeof(struct jt_grant *));
        json_array_foreach (json_object_get(item, "grants"), j, place)
            payer->grants[j] = &books->grants[json_integer_value(place)];
    }
    json_array_foreach (json_object_get(all, "use"), i, item) {
        struct jt_draw *draw = JT_PUSH(books->draws, books->draw_count);
        draw->payer = &books->payers[json_integer_value(json_array_get(item, 0))];
        draw->day = json_integer_value(json_array_get(item, 1));
        draw->running = json_is_true(json_array_get(item, 2));
        draw->amount = sum_parse(json_string_value(json_array_get(item, 3)));
    }
    return 0;
}

void jt_books_free(struct jt_books *books)
{
    for (size_t i = 0; i < books->payer_count; i++)
        free(books->payers[i].grants);
    free(books->grants);
    free(books->payers);
    free(books->draws);
    json_decref(books->rows);
}

const struct jt_payer *jt_books_payer(const struct jt_books *books, const char *account)
{
    const struct jt_payer *payer = books->payers;
    while (!jt_text_equal(payer->account, account))
        payer++;
    return payer;
}

double jt_sum_hours(jt_sum amount)
{
    return (double)amount / JT_US_PER_HOUR;
}

json_t *jt_json_hours(jt_sum amount)
{
    return jt_json_number(jt_sum_hours(amount));
}

json_t *jt_json_day(int64_t day)
{
    return jt_known(day) ? json_stringn(jt_time_format(day * JT_DAY).text, 10) : json_null();
}
