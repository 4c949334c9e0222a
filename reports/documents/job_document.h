/* job_document.h: a job's runs as the JSON document of docs/api.md. Every other form renders that document. */
#pragma once

#include "model/run/run.h"

/* At least one run, ordered by start. With detail, the document has "nodes" and "runs". */
json_t *jt_job_document(const struct jt_run *const *runs, size_t count, bool detail);
