/* changes.h: statements that change a run instead of describing it. PBS logs a suspension, a release of nodes and
 * Torque's requeue as records of their own, which may lie in any file; and an admin may correct a run. */
#pragma once

#include "model/run/sched_record.h"

/* They are stored, so they never change. An event happens at its started_at. */
#define JT_CHANGE_SUSPEND "suspend"
#define JT_CHANGE_RESUME "resume"
#define JT_CHANGE_REQUEUE "requeue"
#define JT_CHANGE_PHASE_END "phase_end"     /* nodes are released; it has what was held until then */
#define JT_CHANGE_PHASE_START "phase_start" /* it has what is held from then on */
#define JT_CHANGE_PHASE_LAST "phase_last"   /* it has what was held at the end */
#define JT_CHANGE_CORRECTION "correction"   /* it names its run, and has only what is to change */

/* In all three, runs are merged and in the order of their start, and stay so. */

/* Ends each open run that was requeued. */
void jt_changes_close_runs(struct jt_sched_records *runs, const struct jt_sched_records *events);
/* Splits finished runs where they released nodes, as Slurm does on a resize, and takes suspensions off. */
void jt_changes_lower_runs(struct jt_sched_records *runs, const struct jt_sched_records *events);
/* A later correction wins over an earlier one, field by field. Sorts the events. */
void jt_changes_correct_runs(struct jt_sched_records *runs, struct jt_sched_records *events);
