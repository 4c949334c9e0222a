/* derive.h: from everything that is known about one raw id to its runs. A pure function: this is why the same
 * records, in any order and any number of times, give the same runs and charges. */
#pragma once

#include "model/findings/finding.h"
#include "model/run/run.h"

/* Adds to runs. Uses up the records, and finishes the observations. owner is "" unless they are of self runs.
 * Returns how many observations came from a host that their run does not list. */
size_t jt_derive_runs(struct jt_runs *runs, struct jt_sched_records *records, struct jt_observations *observations,
                      const char *owner, const struct jt_policy *policy);

/* Sets `runs`, which is { 0 }, to what jt_derive_runs would give under a new policy, but without the samples.
 * `stored` are all of the key's runs, with their nodes, and no fact may have arrived since they were derived.
 * Returns false if samples are needed: a node's usable cores change, or another JT_MEASURE_VERSION measured a run.
 * Either way `stored` is used up, and is good only to be freed. */
bool jt_rederive_runs(struct jt_runs *runs, struct jt_runs *stored, const struct jt_sched_records *records,
                      const struct jt_policy *policy);

/* Judges again those of one key's derived runs that are linked with the runs of other keys. */
void jt_link_runs(struct jt_runs *runs, const struct jt_link_end *links, size_t count,
                  const struct jt_policy *policy);

/* The nodes of a run of one class that no collector saw follow from the rest of it, so they need not be stored. */
bool jt_run_implies_its_nodes(const struct jt_run *run);
int jt_derive_implied_nodes(struct jt_run *run, struct jt_error *err);

/* Applies today's rules to the stored runs of one key, which has at least one, whose records have no reader's
 * version. Returns false if that takes the records: the key must then be derived again. */
bool jt_mend_old_runs(struct jt_runs *runs);
