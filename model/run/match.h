/* match.h: which samples belong to which run. */
#pragma once

#include "model/run/sched_record.h"
#include "record/observation.h"

/* Starts as { 0 }. slices[i] belong to runs.items[i], ordered by host; they borrow the observations. */
struct jt_matches {
    struct jt_sched_records runs;
    struct jt_slices *slices;
    size_t strays; /* observations from a host that the scheduler's run of that time does not list */
};

/* Takes over the merged statements of one raw id. Gives each settled observation to the run on its host that
 * it overlaps most, cut where it spans several. Those that no run explains become inferred runs. */
void jt_match(struct jt_matches *matches, struct jt_sched_records *merged,
              const struct jt_observations *observations, const char *owner);
void jt_matches_free(struct jt_matches *matches);
