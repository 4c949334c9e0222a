#include "accounting/read/draw_down.h"

#include "lib/base/number.h"

void jt_draw_down(const struct jt_draw *draws, size_t count)
{
    for (const struct jt_draw *draw = draws; count--; draw++) {
        jt_sum rest = draw->amount, *last = NULL;
        for (size_t i = 0; i < draw->payer->count; i++) {
            struct jt_grant *grant = draw->payer->grants[i];
            if (!jt_grant_holds(grant, draw->day))
                continue;
            jt_sum left = jt_grant_left(grant), part = left <= 0 || rest <= 0 ? 0 : rest < left ? rest : left;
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
