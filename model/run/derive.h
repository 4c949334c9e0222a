/* derive.h: from everything that is known about one raw id to its runs. A pure function: this is why the same
 * records, in any order and any number of times, give the same runs and charges. */
#pragma once

#include "model/findings/finding.h"
#include "model/run/run.h"

/* Adds to runs. Uses up the records, and finishes the observations. owner is "" unless they are of self runs.
 * Returns how many observations came from a host that their run does not list. */
size_t jt_derive_runs(struct jt_runs *runs, struct jt_sched_records *records, struct jt_observations *observations,
                      const char *owner, const struct jt_policy *policy);

/* The nodes of a run of one class that no collector saw follow from the rest of it, so they need not be stored. */
bool jt_run_implies_its_nodes(const struct jt_run *run);
int jt_derive_implied_nodes(struct jt_run *run, struct jt_error *err);
