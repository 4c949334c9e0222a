#include "accounting/read/books.h"

#include "lib/base/json.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "model/charge/charge.h"

extern const char jt_sql_read_draws[];

const char *const jt_grant_units[JT_GRANT_UNITS] = { "charged_hours", "gpu_hours" };

jt_sum jt_sum_parse(const char *text)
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

struct jt_books *jt_books_read(struct jt_db *db, const char *account, const char *as_of, enum jt_grant_unit unit,
                               struct jt_error *err)
{
    json_t *rows = jt_db_rows(db, jt_sql_read_draws,
                              JT_PARAMS(account, as_of, jt_grant_units[unit], G_STRINGIFY(JT_BURN_DAYS)), err);
    if (!rows)
        return NULL;
    struct jt_books *books = jt_alloc(1, sizeof *books);
    *books = (struct jt_books){ .unit = jt_grant_units[unit], .rows = rows };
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
        draw->amount = jt_sum_parse(json_string_value(json_array_get(item, 3)));
    }
    return books;
}

void jt_books_free(struct jt_books *books)
{
    for (size_t i = 0; i < books->payer_count; i++)
        free(books->payers[i].grants);
    free(books->grants);
    free(books->payers);
    free(books->draws);
    json_decref(books->rows);
    free(books);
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

void jt_draw_down(const struct jt_draw *draws, size_t count)
{
    for (const struct jt_draw *draw = draws; draw < draws + count; draw++) {
        jt_sum rest = draw->amount, *last = NULL;
        for (size_t i = 0; i < draw->payer->count; i++) {
            struct jt_grant *grant = draw->payer->grants[i];
            if (!jt_grant_holds(grant, draw->day))
                continue;
            jt_sum part = MAX(MIN(rest, jt_grant_left(grant)), 0);
            last = draw->running ? &grant->running : &grant->used;
            *last += part;
            rest -= part;
        }
        if (last)
            *last += rest;
    }
}

struct jt_grant jt_payer_funds(const struct jt_payer *payer, int64_t day)
{
    struct jt_grant funds = { .account = payer->account };
    for (size_t i = 0; i < payer->count; i++) {
        const struct jt_grant *grant = payer->grants[i];
        if (!jt_grant_holds(grant, day))
            continue;
        funds.amount += grant->amount;
        funds.used += grant->used;
        funds.running += grant->running;
        funds.to = jt_max(funds.to, grant->to);
    }
    return funds;
}
