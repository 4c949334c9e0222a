/* pieces.h: records of one run need not agree on its start and end. `sacct --truncate` cuts a run to the dump's
 * window, and nothing in the row shows it. */
#pragma once

#include "model/run/sched_record.h"

/* Whether it describes a run, and that has ended. */
bool jt_is_finished_run(const struct jt_sched_record *record);
bool jt_is_open_run(const struct jt_sched_record *record);
bool jt_may_be_cut(const struct jt_sched_record *record);
/* Whether a time is one at which people end a dump's window. */
bool jt_is_window_edge(int64_t time);
/* Whether two finished runs share more time than two clocks, or a rerun in the same second, can explain. */
bool jt_runs_overlap(const struct jt_sched_record *a, const struct jt_sched_record *b);
/* Whether a run, open or finished, lies within the times of a finished record. */
bool jt_run_lies_within(const struct jt_sched_record *run, const struct jt_sched_record *span);
/* The name of the first field that decides who pays or what was held, and that two records state differently; or
 * NULL. */
const char *jt_charge_contradiction(const struct jt_sched_record *a, const struct jt_sched_record *b);
/* Whether the merge makes one run of two finished records of a job key. */
bool jt_are_one_run(const struct jt_sched_record *a, const struct jt_sched_record *b);

/* Gives all records of a run the times of the whole run. The list has only runs, and loses its order. */
void jt_pieces_join(struct jt_sched_records *list);
