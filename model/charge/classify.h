/* classify.h: which class of the rates a run's node falls in. */
#pragma once

#include "model/charge/rates.h"
#include "model/run/sched_record.h"

/* host is "" if the run's hosts are not known. */
const struct jt_class *jt_classify(const struct jt_rates *rates, const struct jt_sched_record *run,
                                   const char *host);
