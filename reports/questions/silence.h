/* silence.h: asks which nodes of running jobs are silent. That follows the clock, so no run stores it. */
#pragma once

#include "model/run/run.h"
#include "reports/questions/question.h"

/* Applies jt_run_note_silence to each run that goes on, in an array of lists. */
int jt_note_silence(const struct jt_query *q, struct jt_runs *lists, size_t count, struct jt_error *err);
/* The viewer's jobs that have a silent node, as a JSON array of their keys. The caller frees it. */
char *jt_silent_job_keys(const struct jt_query *q, struct jt_error *err);
