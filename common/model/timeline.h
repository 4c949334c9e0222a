/* timeline.h: levels that hold for a stretch of time, and what they add up to at each moment. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts as { 0 }. */
struct jt_timeline {
    struct jt_edge {
        int64_t at, level;
        int direction;
    } * edges;
    size_t count;
};

struct jt_timeline_totals {
    int64_t length; /* of time in which anything held */
    int64_t peak;   /* of the sum of levels; JT_UNKNOWN if nothing ever held */
    int64_t excess; /* the sum's part above the cap, times seconds */
    double area;    /* the sum, times milliseconds */
};

void jt_timeline_add(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level);
/* Also frees the timeline. */
struct jt_timeline_totals jt_timeline_finish(struct jt_timeline *timeline, int64_t cap);

/* Of the time between two moments, where the sum of levels is above zero and where it is not. */
struct jt_lulls {
    int64_t active_ms;
    int64_t last_active_at;           /* JT_UNKNOWN if it never was */
    int64_t longest_from, longest_ms; /* the longest stretch at zero that follows activity. A gap ends one. */
};
/* Also frees the timeline. */
struct jt_lulls jt_timeline_lulls(struct jt_timeline *timeline, int64_t from, int64_t to);
