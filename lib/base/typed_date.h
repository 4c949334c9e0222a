/* typed_date.h: a date that somebody gave in a flag, a setting or a query. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Reads YYYY-MM-DD as days since 1970; NULL text gives JT_UNKNOWN. name is what the message calls it. */
int jt_typed_date(const char *name, const char *text, int64_t *day, struct jt_error *err);
