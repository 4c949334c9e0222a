/* qstat.h: a job as qstat -f shows it, in JSON, XML or text. */
#pragma once

#include "ingest/readers/json_stream.h"

/* Adds an attribute such as "Resource_List.mem" to a job, if it is one that is read. Returns false if the job has
 * another value for it already. */
bool jt_qstat_job_set(json_t *job, const char *name, const char *value);
/* Passes on a job that has the shape of qstat's JSON. *warned starts as false for each file. */
int jt_qstat_job_take(struct jt_reading *reading, const char *id, const json_t *job, int64_t line, bool *warned,
                      struct jt_error *err);
