/* silent_nodes.h: the nodes that hold a running job and send no samples. An idle node is never listed.
 *
 * A row is one of jt_site_running_jobs, and `since` is the time that it was asked with: JT_SILENT_AFTER ago. A node
 * is silent only if it had sent nothing for that long when ingest last had stored all that was sent. */
#pragma once

#include "lib/base/times.h"
#include "model/run/run.h"

#define JT_SILENT_AFTER (15 * JT_MINUTE) /* longer than the longest ship_interval */
#define JT_SILENT_NODE "silent_node"     /* the finding's id */

/* An object that gives each silent host of one run its last sample, or null if it sent none for the run. */
json_t *jt_silent_hosts(const json_t *row, int64_t since);
/* Gives an array of { cluster, host, last_sample, job_ids }, by cluster and host, for the scheduler's jobs. */
json_t *jt_silent_nodes(const json_t *rows, int64_t since);
/* Whether ingest has been stopped or behind for so long that more nodes may be silent. */
bool jt_ingest_is_behind(const json_t *rows, int64_t since);

/* For a run that is about to be shown: sets `stale`, and with_finding puts silent_node before its findings. */
void jt_run_note_silence(struct jt_run *run, const json_t *row, int64_t since, bool with_finding);
/* An array of the hosts that silent_node names in any of these runs, each once. */
json_t *jt_silent_hosts_of_runs(const struct jt_run *const *runs, size_t count);
