/* assignment.h: whose a job is and what it was given, as hooks' notes and PBS's files tell. */
#pragma once

#include "collector/jobs/node.h"

/* Starts as { 0 }. */
struct jt_assignment {
    bool note_read, gpus_known;
    bool may_change; /* the note may be an earlier run's */
};

/* Sets the facts, and assigns the GPUs. It reads nothing once all is known for good. */
void jt_assignment_read(struct jt_assignment *assignment, const struct jt_node_context *node, enum jt_job_kind kind,
                        struct jt_job_gpus *gpus, struct jt_recorder *recorder);
