/* silent_nodes.h: nodes that hold a running job and send no samples. An idle node sends none, and is never listed.
 */
#pragma once

#include "lib/base/times.h"
#include "lib/db/connection.h"

#define JT_SILENT_AFTER (15 * JT_MINUTE) /* longer than the longest ship_interval */

/* An array of { cluster, host, last_sample, job_ids }, by cluster and host, of those with no sample since `since`;
 * or NULL. last_sample is null if none of the jobs has one from there. */
json_t *jt_silent_nodes(struct jt_db *db, int64_t since, struct jt_error *err);
