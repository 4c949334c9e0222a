/* job_search.h: finds which jobs are on a page of a list. docs/internals/storage.md explains how. */
#pragma once

#include "reports/questions/job_source.h"

/* An array of up to `limit` struct jt_job_place, in order; NULL on failure. Call it in a transaction of one
 * snapshot. */
GArray *jt_job_search(struct jt_db *db, const struct jt_job_search *search, struct jt_error *err);
