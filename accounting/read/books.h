/* books.h: the grants, accounts and use of one unit, and which grant pays for what. Days count from 1970. */
#pragma once

#include <glib.h>

#include "lib/db/connection.h"

typedef __int128 jt_sum; /* millionths of a second; a large site's years do not fit 64 bits */

struct jt_grant {
    int64_t id, from, to; /* to is exclusive */
    const char *account;
    jt_sum amount;
    jt_sum used, running; /* what is drawn from it; together they may pass the amount */
};

struct jt_payer {
    const char *account;
    struct jt_grant **grants; /* its own and its ancestors', in the order of drawing */
    size_t count;
};

struct jt_draw {
    const struct jt_payer *payer;
    int64_t day;
    bool running;
    jt_sum amount;
};

static inline bool jt_grant_holds(const struct jt_grant *grant, int64_t day)
{
    return grant->from <= day && day < grant->to;
}

static inline jt_sum jt_grant_left(const struct jt_grant *grant)
{
    return grant->amount - grant->used - grant->running;
}

/* Adds the draws, in order, to the grants that hold on their days. What these cannot pay overdraws the last of
 * them; on a day without a grant, nothing is drawn. */
void jt_draw_down(const struct jt_draw *draws, size_t count);
/* The sums of the payer's grants that hold on the day, and their latest end. The amount is 0 if there is none. */
struct jt_grant jt_payer_funds(const struct jt_payer *payer, int64_t day);

enum jt_grant_unit { JT_CHARGED_HOURS, JT_GPU_HOURS, JT_GRANT_UNITS };
extern const char *const jt_grant_units[JT_GRANT_UNITS];

#define JT_BURN_DAYS 30 /* the rate of use is the mean of this many days */

typedef struct jt_books {
    const char *unit;
    int64_t today;
    struct jt_grant *grants;
    struct jt_payer *payers;
    struct jt_draw *draws; /* finished runs by day, then running ones */
    size_t grant_count, payer_count, draw_count;
    json_t *rows; /* owns the names */
} jt_books;

/* Reads the books of an account and all that share grants with it, or of every account if it is NULL. as_of is a
 * time, or NULL for now. Nothing is drawn yet. NULL on failure. */
struct jt_books *jt_books_read(struct jt_db *db, const char *account, const char *as_of, enum jt_grant_unit unit,
                               struct jt_error *err);
void jt_books_free(struct jt_books *books);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_books, jt_books_free)
/* The account must be the one that the books were read for. */
const struct jt_payer *jt_books_payer(const struct jt_books *books, const char *account);

jt_sum jt_sum_parse(const char *text); /* a whole number as PostgreSQL prints it */
double jt_sum_hours(jt_sum amount);
json_t *jt_json_hours(jt_sum amount);
