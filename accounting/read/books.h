/* books.h: the grants, accounts and use of one unit, as the draw-down takes them. */
#pragma once

#include "accounting/read/draw_down.h"
#include "lib/db/connection.h"

enum jt_grant_unit { JT_CHARGED_HOURS, JT_GPU_HOURS, JT_GRANT_UNITS };
extern const char *const jt_grant_units[JT_GRANT_UNITS];

#define JT_BURN_DAYS 30

struct jt_books {
    const char *unit;
    int64_t today;
    struct jt_grant *grants;
    struct jt_payer *payers;
    struct jt_draw *draws; /* finished runs by day, then running ones */
    size_t grant_count, payer_count, draw_count;
    json_t *rows; /* owns the names */
};

/* For an account and all that share grants with it, or for every account if it is NULL. as_of is a time, or NULL
 * for now. Nothing is drawn yet. Free the books either way. */
int jt_books_read(struct jt_books *books, struct jt_db *db, const char *account, const char *as_of,
                  enum jt_grant_unit unit, struct jt_error *err);
void jt_books_free(struct jt_books *books);
/* Of the account that the books were read for. */
const struct jt_payer *jt_books_payer(const struct jt_books *books, const char *account);

double jt_sum_hours(jt_sum amount);
json_t *jt_json_hours(jt_sum amount);
json_t *jt_json_day(int64_t day);
