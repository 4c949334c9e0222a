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
};

void jt_timeline_add(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level);
/* Also frees the timeline. */
struct jt_timeline_totals jt_timeline_finish(struct jt_timeline *timeline, int64_t cap);
