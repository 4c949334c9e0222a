/* chains.h: which timed-out runs another job carried on. That is all that a run owes to the runs of other job keys.
 *
 * Writing runs only notes their repeat keys. jt_chains_link then compares the links with all runs that are stored
 * by then, and queues the keys whose links have changed, so the order in which records arrive does not matter. */
#pragma once

#include "ingest/store/job_keys.h"

/* Returns how many job keys it has queued. Call it outside a transaction. A role that cannot write runs does
 * nothing. */
int64_t jt_chains_link(struct jt_db *db, struct jt_error *err);
/* Sets the links of the pending keys. One without stored records has none. */
int jt_chains_read(struct jt_job_key *keys, size_t count, struct jt_db *db, struct jt_error *err);
