/* burn_down.h: how each balance came to be what it is. */
#pragma once

#include "reports/questions/query.h"

/* The document of jt_balances_query, under its rule of who sees what. If there are at most JT_BURN_DOWNS_MAX
 * balances, each that has a grant in force gets "days": for every day of those grants, its "day"; the
 * "used_hours" of finished runs and the "balance_hours" at its end, null after today; and "even_hours", what would
 * be left at an even pace. */
extern const struct jt_query jt_burn_down_query;
enum { JT_BURN_DOWNS_MAX = 6 };
