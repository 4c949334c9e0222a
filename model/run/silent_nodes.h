/* silent_nodes.h: the nodes that hold a running job and send no samples. An idle node is never listed. */
#pragma once

#include <jansson.h>

#include "lib/base/times.h"

#define JT_SILENT_AFTER (15 * JT_MINUTE) /* longer than the longest ship_interval */

/* runs are the rows of jt_site_running_jobs. Gives an array of { cluster, host, last_sample, job_ids }, by cluster
 * and host, of the nodes with no sample since `since`. last_sample is null if the node sent none for these jobs. */
json_t *jt_silent_nodes(const json_t *runs, int64_t since);
