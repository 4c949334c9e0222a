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
        totals.peak = jt_max(totals.peak, clamped(sum));
        if (sum > cap)
            excess += (__int128)clamped(sum - cap) * length;
    }
    totals.excess = clamped(excess / JT_SECOND);
    free(timeline->edges);
    *timeline = (struct jt_timeline){ 0 };
    return totals;
}
