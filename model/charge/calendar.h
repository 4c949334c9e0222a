/* calendar.h: the site's days, counted from 1970-01-01. */
#pragma once

#include <glib.h>
#include <stdint.h>

int64_t jt_local_day(GTimeZone *zone, int64_t time);
int64_t jt_day_start(GTimeZone *zone, int64_t day);
/* When a YYYY-MM-DD day starts, kept within the instants that can be stored. JT_UNKNOWN if it is no date. */
int64_t jt_date_start(GTimeZone *zone, const char *date);
