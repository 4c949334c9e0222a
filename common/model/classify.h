/* classify.h: which class of the rates a run's node falls in. */
#pragma once

#include "common/model/rates.h"
#include "common/model/statement.h"

/* host is "" if the run's hosts are not known. */
const struct jt_class *jt_classify(const struct jt_rates *rates, const struct jt_statement *run, const char *host);
