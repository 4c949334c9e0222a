/* timeline.h: levels that hold for an interval of time, and what they add up to at each moment. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/number.h"

/* Each level holds until the next step. An unknown level is a gap, and the last level is always one. */
struct jt_step_function {
    struct jt_level_change {
        int64_t at, level;
    } * steps;
    size_t count, room;
};

/* Starts as { 0 }. */
struct jt_timeline {
    struct jt_step_function latest; /* what was added since time last went back */
    struct jt_step_function *sums;  /* of the rest, each under half as long as the one before */
    size_t sum_count;
};

struct jt_timeline_totals {
    int64_t length; /* of time in which anything held */
    int64_t peak;   /* of the sum of levels; JT_UNKNOWN if nothing ever held */
    int64_t excess; /* the sum's part above the cap, times seconds */
};

/* For jt_timeline_add, when an interval does not follow the one before. */
void jt_timeline_add_step(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level);
/* Levels are not negative. It is quickest where each interval follows the one before. */
static inline void jt_timeline_add(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level)
{
    struct jt_step_function *latest = &timeline->latest;
    if (from >= to || level < 0)
        return;
    if (!latest->count || latest->count == latest->room || latest->steps[latest->count - 1].at != from) {
        jt_timeline_add_step(timeline, from, to, level);
        return;
    }
    latest->steps[latest->count - 1].level = level;
    latest->count += latest->steps[latest->count - 2].level != level;
    latest->steps[latest->count - 1] = (struct jt_level_change){ to, JT_UNKNOWN };
}

static inline bool jt_timeline_is_empty(const struct jt_timeline *timeline)
{
    return !timeline->latest.count;
}

/* Adds all of part, and frees it. Returns its peak, as jt_timeline_finish would. */
int64_t jt_timeline_merge(struct jt_timeline *timeline, struct jt_timeline *part);
/* Also frees the timeline. */
struct jt_timeline_totals jt_timeline_finish(struct jt_timeline *timeline, int64_t cap);

/* When, between two moments, the sum of levels was above zero (active) or zero (idle). */
struct jt_activity {
    int64_t active_ms;
    int64_t last_active_at;                     /* JT_UNKNOWN if it never was */
    int64_t longest_idle_from, longest_idle_ms; /* the longest idle time after activity; a gap ends it */
};
/* Also frees the timeline. */
struct jt_activity jt_timeline_activity(struct jt_timeline *timeline, int64_t from, int64_t to);
