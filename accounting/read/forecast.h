/* forecast.h: when balances run out, if use goes on as in the last JT_BURN_DAYS. */
#pragma once

#include "accounting/read/books.h"

/* A payer's mean daily use. All of the books' use must be drawn. */
jt_sum jt_payer_daily_use(const struct jt_payer *payer);
/* For `count` of the books' payers, from `first` on: the first day that ends with nothing left, or JT_UNKNOWN. The
 * caller frees them. The grants are left as they were. */
int64_t *jt_forecast(const struct jt_books *books, const struct jt_payer *first, size_t count);
