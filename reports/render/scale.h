/* scale.h: an axis in a unit that fits, with round ticks. */
#pragma once

#include "reports/render/page.h"

struct jt_ticks {
    double top, step; /* in the values' own unit */
    double per;       /* how many of that make one of the unit shown */
    const struct jt_axis *axis;
    char title[96]; /* the label, with the unit shown */
};

/* For values from 0 to `highest`. With round_up the axis ends on a tick. */
struct jt_ticks jt_ticks_for(const struct jt_axis *axis, double highest, bool round_up);
struct jt_short_text jt_ticks_label(const struct jt_ticks *ticks, double value);
/* One value with its own unit, as the tables have it. Empty for NaN. */
struct jt_short_text jt_axis_reading(const struct jt_axis *axis, double value);
