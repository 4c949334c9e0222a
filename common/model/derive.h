/* derive.h: from everything that is known about one raw id to its runs. A pure function: this is why the same
 * records, in any order and any number of times, give the same runs and charges. */
#pragma once

#include "common/model/policy.h"
#include "common/model/run.h"

/* Adds to runs. Uses up statements and settles observations. owner is "" unless they are of self runs.
 * Returns how many observations came from a host that their run does not list. */
size_t jt_derive_runs(struct jt_runs *runs, struct jt_statements *statements, struct jt_observations *observations,
                      const char *owner, const struct jt_policy *policy);
