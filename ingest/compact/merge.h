/* merge.h: merges chunks into segments. A step is bounded whatever a job has sent. Within the bounds on what is
 * stored, the segments depend only on the samples, not on when or how often they came. */
#pragma once

#include "lib/db/connection.h"

/* Merges some chunks of a closed partition, starting after the observation merged_to. */
int jt_merge_chunks(struct jt_db *db, int64_t part, int64_t merged_to, struct jt_error *err);
