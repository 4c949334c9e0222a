/* merge.h: from all that the sources said about one raw id to one record for each run. */
#pragma once

#include "model/run/sched_record.h"

/* Leaves the runs ordered by start, with the changes applied, and drops what is said of jobs that never started.
 * The result does not depend on the order of the records, or on repeats. */
void jt_sched_records_merge(struct jt_sched_records *list);
