/* times.h: instants and lengths of time are milliseconds; instants count from 1970 in UTC. */
#pragma once

#include <stdint.h>

#define JT_SECOND INT64_C(1000)
#define JT_MINUTE (60 * JT_SECOND)
#define JT_HOUR (60 * JT_MINUTE)
#define JT_DAY (24 * JT_HOUR)
#define JT_TIME_MAX (INT64_C(1) << 43) /* in the year 2248; later instants are refused */

int64_t jt_now_ms(void);
int64_t jt_monotonic_ms(void);
void jt_sleep_ms(int64_t length);

/* Small enough to return by value, so that formatting needs no clean-up. */
struct jt_short_text {
    char text[48];
};

/* RFC 3339 in UTC, with milliseconds only if there are any. */
struct jt_short_text jt_time_format(int64_t time);
/* Reads RFC 3339, zone required. JT_UNKNOWN if text is anything else. */
int64_t jt_time_parse(const char *text);

/* Reads a YYYY-MM-DD that is in the calendar, as days since 1970. Returns what follows it, or NULL. */
const char *jt_date_parse(const char *text, int64_t *day);
