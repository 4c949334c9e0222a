#include "collector/process/copies.h"

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "lib/base/units.h"

/* Readings may take one part in BUDGET of the time that passes. What they find pays for them too, at about the
 * rate that copying cost the command, so only those in vain are rationed. */
enum { BUDGET = 400, US_PER_MIB = 200 };
/* Half of the credit is kept for when the faults have stopped, since that reading sees the peak. */
enum { CREDIT_US = 100000 };

static int64_t worth_us(int64_t bytes)
{
    return bytes * US_PER_MIB / JT_MIB;
}

bool jt_copies_need_reading(struct jt_copies *copies, struct jt_copy_hints hints)
{
    int64_t now = jt_monotonic_ms();
    copies->debt_us = jt_max(copies->debt_us - (now - copies->charged_at) * 1000 / BUDGET, 0);
    copies->charged_at = now;

    int64_t at_stake = jt_min(hints.faulted, hints.shared);
    if (hints.need + at_stake <= hints.peak + hints.peak / 50 + 4 * JT_MIB)
        return false;
    int64_t credit_us = CREDIT_US + 2 * worth_us(at_stake);
    if (hints.just_faulted < JT_MIB)
        return copies->debt_us < credit_us;
    return hints.faulted > hints.need / 16 && copies->debt_us < credit_us / 2;
}

void jt_copies_charge(struct jt_copies *copies, int64_t cpu_us, int64_t found)
{
    copies->spent_us += cpu_us;
    copies->debt_us = jt_max(copies->debt_us + cpu_us - worth_us(jt_max(found, 0)), 0);
}
