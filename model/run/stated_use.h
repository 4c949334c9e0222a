/* stated_use.h: what a scheduler says that a run used, which stands in where no collector saw it. Each figure is a
 * value, a bound or unknown. */
#pragma once

#include "model/run/run.h"

/* Before records are merged: takes away what this one does not really know. */
void jt_stated_use_weigh(struct jt_sched_record *record);
bool jt_stated_use_is_known(const struct jt_sched_record *record);
void jt_stated_use_forget(struct jt_sched_record *record);
/* After they are merged and in order of start: a resized job's use is the whole job's, so its runs share it. */
void jt_stated_use_share(struct jt_sched_records *runs);
/* Gives each of a job's runs its part of the job's CPU time, as they share the allocated CPU time. */
void jt_stated_cpu_share(struct jt_sched_record *phases, size_t count, int64_t used_us);

/* Fills in what the collectors did not measure of a finished run. */
void jt_stated_use_apply(struct jt_run *run);
/* For a stored run whose records have no reader's version: has the effect of jt_stated_use_weigh on its figures. */
void jt_stated_use_weigh_run(struct jt_run *run);

/* Whether the scheduler's CPU time would fit on one of the run's several nodes. It then proves nothing about the
 * others, since ranks that ssh starts are not counted. */
bool jt_stated_use_fits_one_node(const struct jt_run *run);
/* Whether the CPU time is the scheduler's, and may be only a part of what was used. */
bool jt_stated_cpu_is_a_bound(const struct jt_run *run);
/* The most memory that the scheduler can have seen the whole run use; unknown if no advice may rest on that. */
int64_t jt_stated_memory_at_most(const struct jt_run *run);
