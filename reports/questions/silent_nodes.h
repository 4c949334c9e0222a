/* silent_nodes.h: { since, nodes [ { cluster, host, last_sample, job_ids } ] }. Any viewer but an admin gets EPERM.
 */
#pragma once

#include "reports/questions/query.h"

extern const struct jt_query jt_silent_nodes_query;
