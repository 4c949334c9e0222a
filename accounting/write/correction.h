/* correction.h: an admin's word on a run. It is stored beside the scheduler's, and wins over it. */
#pragma once

#include "accounting/write/named_run.h"
#include "model/run/sched_record.h"

/* changes has the reason, the author and what is to change; this adds which run it is about. Settle afterwards. */
int jt_correction_store(struct jt_db *db, const struct jt_run_name *name, struct jt_sched_record *changes,
                        struct jt_error *err);
