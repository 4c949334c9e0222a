/* events.h: statements that change a run instead of describing it. PBS logs a suspension, a release of nodes and
 * Torque's requeue as records of their own, which may lie in any file; and an admin may correct a run. */
#pragma once

#include "common/model/statement.h"

/* They are stored, so they never change. An event happens at its started_at. */
#define JT_EVENT_SUSPEND "suspend"
#define JT_EVENT_RESUME "resume"
#define JT_EVENT_REQUEUE "requeue"
#define JT_EVENT_PHASE_END "phase_end"     /* nodes are released; it has what was held until then */
#define JT_EVENT_PHASE_START "phase_start" /* it has what is held from then on */
#define JT_EVENT_PHASE_LAST "phase_last"   /* it has what was held at the end */
#define JT_EVENT_CORRECTION "correction"   /* it names its run, and has only what is to change */

/* In all three, runs are merged and in the order of their start, and stay so. */

/* Ends each open run that was requeued. */
void jt_events_close_runs(struct jt_statements *runs, const struct jt_statements *events);
/* Splits finished runs where they released nodes, as Slurm does on a resize, and takes suspensions off. */
void jt_events_lower_runs(struct jt_statements *runs, const struct jt_statements *events);
/* A later correction wins over an earlier one, field by field. Sorts the events. */
void jt_events_correct_runs(struct jt_statements *runs, struct jt_statements *events);
