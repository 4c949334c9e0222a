#include "common/model/timeline.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/number.h"
#include "common/times.h"

void jt_timeline_add(struct jt_timeline *timeline, int64_t from, int64_t to, int64_t level)
{
    if (from >= to || !jt_known(level))
        return;
    *JT_PUSH(timeline->edges, timeline->count) = (struct jt_edge){ from, level, +1 };
    *JT_PUSH(timeline->edges, timeline->count) = (struct jt_edge){ to, level, -1 };
}

static int by_time(const void *a, const void *b)
{
    return jt_compare(((const struct jt_edge *)a)->at, ((const struct jt_edge *)b)->at);
}

static int64_t clamped(__int128 value)
{
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

struct jt_timeline_totals jt_timeline_finish(struct jt_timeline *timeline, int64_t cap)
{
    struct jt_timeline_totals totals = { .peak = JT_UNKNOWN };
    __int128 sum = 0, excess = 0;
    int holding = 0;
    JT_SORT(timeline->edges, timeline->count, by_time);
    for (size_t i = 0; i + 1 < timeline->count; i++) {
        const struct jt_edge *edge = &timeline->edges[i];
        sum += (__int128)edge->level * edge->direction;
        holding += edge->direction;
        int64_t length = edge[1].at - edge->at;
        if (!holding || !length)
            continue;
        totals.length += length;
        totals.area += (double)sum * (double)length;
        totals.peak = jt_max(totals.peak, clamped(sum));
        if (sum > cap)
            excess += (__int128)clamped(sum - cap) * length;
    }
    totals.excess = clamped(excess / JT_SECOND);
    free(timeline->edges);
    *timeline = (struct jt_timeline){ 0 };
    return totals;
}

struct jt_lulls jt_timeline_lulls(struct jt_timeline *timeline, int64_t from, int64_t to)
{
    struct jt_lulls lulls = { .last_active_at = JT_UNKNOWN };
    int64_t lull_from = JT_UNKNOWN;
    int holding = 0, active = 0;
    JT_SORT(timeline->edges, timeline->count, by_time);
    for (size_t i = 0; i + 1 < timeline->count; i++) {
        const struct jt_edge *edge = &timeline->edges[i];
        holding += edge->direction;
        active += edge->level > 0 ? edge->direction : 0;
        int64_t start = jt_max(edge->at, from), end = edge[1].at < to ? edge[1].at : to;
        if (start >= end)
            continue;
        if (active) {
            lulls.active_ms += end - start;
            lulls.last_active_at = end;
        }
        lull_from = active || !holding || !lulls.active_ms ? JT_UNKNOWN : jt_or(lull_from, start);
        if (jt_known(lull_from) && end - lull_from > lulls.longest_ms) {
            lulls.longest_from = lull_from;
            lulls.longest_ms = end - lull_from;
        }
    }
    free(timeline->edges);
    *timeline = (struct jt_timeline){ 0 };
    return lulls;
}
