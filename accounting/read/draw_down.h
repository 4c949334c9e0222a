/* draw_down.h: which grant pays for what, in one unit. Pure. Days count from 1970. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
