/* times.h: instants and lengths of time are milliseconds; instants count from 1970 in UTC. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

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
/* The same for a date that somebody typed, which the message calls `name`. NULL text gives JT_UNKNOWN. */
int jt_typed_date(const char *name, const char *text, int64_t *day, struct jt_error *err);

/* Reads a time by strptime's format, as if its zone were UTC. strptime accepts missing digits and extra spaces, so
 * the text must also have a shape (see jt_text_after_shape). Returns what follows the time, or NULL. */
const char *jt_clock_parse(const char *text, const char *format, const char *shape, int64_t *time);
/* Applies what follows such a time: an optional fraction, then Z, or a sign and an offset of that shape. */
int64_t jt_time_with_offset(int64_t wall, const char *text, const char *shape);
