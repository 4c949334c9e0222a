/* rough_times.h: records whose start is not exact, because their dump had no seconds or no column Start. */
#pragma once

#include "model/run/sched_record.h"

/* Whether a record with such a start is of the same run as another of its job id, whose start is more exact. */
bool jt_is_rough_twin(const struct jt_sched_record *rough, const struct jt_sched_record *other);
/* Gives each such record of one key the times of its twin, so that the two merge. */
void jt_rough_times_mend(struct jt_sched_records *list);
