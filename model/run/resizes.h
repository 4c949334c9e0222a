/* resizes.h: the runs of a resized job, from Slurm's jobcomp records. */
#pragma once

#include "model/run/sched_record.h"

/* Turns each JT_CHANGE_RESIZE of one raw id into the run that it ended, and drops those whose start nothing tells.
 */
void jt_resizes_into_runs(struct jt_sched_records *list);
