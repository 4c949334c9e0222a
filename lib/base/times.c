#include "lib/base/times.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lib/base/number.h"
#include "lib/base/text.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * JT_SECOND + now.tv_nsec / JT_MILLION;
}

int64_t jt_now_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t jt_monotonic_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void jt_sleep_ms(int64_t length)
{
    nanosleep(&(struct timespec){ .tv_sec = length / 1000, .tv_nsec = length % 1000 * JT_MILLION }, NULL);
}

struct jt_short_text jt_time_format(int64_t time)
{
    struct jt_short_text out;
    struct tm parts;
    gmtime_r(&(time_t){ time / 1000 }, &parts);
    size_t used = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    if (time % 1000)
        snprintf(out.text + used - 1, sizeof out.text - used, ".%03dZ", (int)(time % 1000));
    return out;
}

const char *jt_clock_parse(const char *text, const char *format, const char *shape, int64_t *time)
{
    struct tm parts = { 0 };
    const char *rest = text ? jt_text_after_shape(text, shape) : NULL;
    if (!rest || strptime(text, format, &parts) != rest || parts.tm_year <= -1900 || parts.tm_sec > 60)
        return NULL;
    /* timegm moves a day that the month lacks. A leap second would move it too, so seconds are added later. */
    int day = parts.tm_mday, seconds = parts.tm_sec;
    parts.tm_sec = 0;
    *time = (timegm(&parts) + seconds) * JT_SECOND;
    return parts.tm_mday == day ? rest : NULL;
}

int64_t jt_time_with_offset(int64_t wall, const char *text, const char *shape)
{
    struct tm zone = { 0 };
    if (*text == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++text); worth /= 10)
            wall += (*text - '0') * worth;
    const char *end =
        *text == '+' || *text == '-' ? jt_text_after_shape(text + 1, shape) : jt_text_after(text, "Z");
    if (!end || *end || strptime(text, "%z", &zone) != end || labs(zone.tm_gmtoff) * JT_SECOND >= JT_DAY)
        return JT_UNKNOWN;
    int64_t time = wall - zone.tm_gmtoff * JT_SECOND;
    return time >= 0 && time <= JT_TIME_MAX ? time : JT_UNKNOWN;
}

int64_t jt_time_parse(const char *text)
{
    int64_t wall;
    const char *rest = jt_clock_parse(text, "%FT%T", "0000-00-00T00:00:00", &wall);
    return rest ? jt_time_with_offset(wall, rest, "00:00") : JT_UNKNOWN;
}

const char *jt_date_parse(const char *text, int64_t *day)
{
    int64_t time = 0;
    const char *rest = jt_clock_parse(text, "%F", "0000-00-00", &time);
    *day = time / JT_DAY;
    return rest;
}

int jt_typed_date(const char *name, const char *text, int64_t *day, struct jt_error *err)
{
    *day = JT_UNKNOWN;
    const char *rest = text ? jt_date_parse(text, day) : "";
    if (rest && !*rest)
        return 0;
    jt_fail(err, EINVAL, "%s = \"%.40s\" is not a date", name, text);
    return jt_hint(err, "Write it as YYYY-MM-DD, such as 2026-03-01.");
}
