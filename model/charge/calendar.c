#include "model/charge/calendar.h"

#include "lib/base/number.h"
#include "lib/base/times.h"

enum { DAY_SECONDS = 86400 };

int64_t jt_local_day(GTimeZone *zone, int64_t time)
{
    int64_t seconds = time / JT_SECOND;
    seconds += g_time_zone_get_offset(zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, seconds));
    return seconds / DAY_SECONDS - (seconds % DAY_SECONDS < 0);
}

/* This is a binary search, because a change of the clocks may skip or repeat midnight itself. */
int64_t jt_day_start(GTimeZone *zone, int64_t day)
{
    int64_t before = (day - 1) * DAY_SECONDS, within = (day + 1) * DAY_SECONDS;
    while (within - before > 1) {
        int64_t middle = before + (within - before) / 2;
        if (jt_local_day(zone, middle * JT_SECOND) >= day)
            within = middle;
        else
            before = middle;
    }
    return within * JT_SECOND;
}

int64_t jt_date_start(GTimeZone *zone, const char *date)
{
    int64_t day;
    const char *rest = jt_date_parse(date, &day);
    if (!rest || *rest)
        return JT_UNKNOWN;
    return jt_min(jt_max(jt_day_start(zone, day), 0), JT_TIME_MAX);
}
