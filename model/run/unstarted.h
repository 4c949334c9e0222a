/* unstarted.h: jobs that ended while they were pending. Such a job is no run: it has no start, charge or use. */
#pragma once

#include "model/run/run.h"

/* Adds to runs->unstarted what these records about waiting, of one raw id, leave true beside its runs, which are
 * ordered by start and chained into jobs. A requeued job that ended while pending again shares the job_since of its
 * runs. The result does not depend on the order of the records, or on repeats. */
void jt_unstarted_derive(struct jt_runs *runs, size_t first_run, struct jt_sched_records *waiting);

/* Whether a range such as 12_[3-9,20-30:2] holds a task such as 12_5. */
bool jt_task_range_has(const char *range, const char *task);
