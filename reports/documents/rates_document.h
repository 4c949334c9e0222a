/* rates_document.h: the rates in force now, and the list of versions. */
#pragma once

#include <jansson.h>

#include "model/charge/rates.h"

json_t *jt_rates_document(const struct jt_rate_book *book, int64_t now);
