/* books.h: the grants, accounts and use of one unit, and which grant pays for what. Days count from 1970.
 *
 * Use is drawn from the grants day by day, and within a day in the order of the accounts' names. Finished runs come
 * first, and then those that are not final. */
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
    char *account;
    struct jt_grant **grants; /* its own and its ancestors', in the order of drawing */
    size_t count;
    jt_sum recent; /* what it has drawn for the JT_BURN_DAYS before today */
};

static inline bool jt_grant_holds(const struct jt_grant *grant, int64_t day)
{
    return grant->from <= day && day < grant->to;
}

static inline jt_sum jt_grant_left(const struct jt_grant *grant)
{
    return grant->amount - grant->used - grant->running;
}

/* Takes an amount from the payer's grants that hold on the day. What these cannot pay overdraws the last of them;
 * on a day without a grant, nothing is drawn. */
void jt_payer_draw(const struct jt_payer *payer, int64_t day, jt_sum amount, bool running);
/* The sums of the payer's grants that hold on the day, and their latest end. The amount is 0 if there is none. */
struct jt_grant jt_payer_funds(const struct jt_payer *payer, int64_t day);

enum jt_grant_unit { JT_CHARGED_HOURS, JT_GPU_HOURS, JT_GRANT_UNITS };
extern const char *const jt_grant_units[JT_GRANT_UNITS];

#define JT_BURN_DAYS 30 /* the rate of use is the mean of this many days */

typedef struct jt_books {
    const char *unit;
    int64_t today;
    struct jt_grant *grants;
    struct jt_payer *payers; /* by name; each has a grant */
    size_t grant_count, payer_count;
    struct jt_use_reader *use;
} jt_books;

struct jt_books_terms {
    enum jt_grant_unit unit;
    const char *account; /* with all that share grants with it; NULL for every account */
    const char *as_of;   /* a time, or NULL for now */
    int64_t from;        /* grants that ended by this day and by today do not matter; JT_UNKNOWN if all do */
};

/* Nothing is drawn yet. Call it inside a transaction of one snapshot, and use db for nothing else until the books
 * are closed. The terms' texts are borrowed. NULL on failure. */
struct jt_books *jt_books_open(struct jt_db *db, struct jt_books_terms terms, struct jt_error *err);
void jt_books_close(struct jt_books *books);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_books, jt_books_close)
/* NULL if the account has no grant, of its own or above it. */
struct jt_payer *jt_books_payer(const struct jt_books *books, const char *account);
/* Goes on drawing the use of finished runs, up to the day before `end`. */
int jt_books_draw_until(struct jt_books *books, int64_t end, struct jt_error *err);
/* Draws the rest of that, and then the use of runs that are not final. Only for books of now, and only once. */
int jt_books_draw_all(struct jt_books *books, struct jt_error *err);

jt_sum jt_sum_parse(const char *text); /* a whole number as PostgreSQL prints it; it ends at any other character */
double jt_sum_hours(jt_sum amount);
json_t *jt_json_hours(jt_sum amount);
