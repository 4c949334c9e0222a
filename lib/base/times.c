#include "lib/base/times.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "lib/base/number.h"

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

/* Reads exactly `width` digits after the separator, if one is given. Passes a NULL text through. */
static const char *digits(const char *text, char separator, int width, int highest, int *value)
{
    *value = 0;
    if (!text || (separator && *text++ != separator))
        return NULL;
    for (int i = 0; i < width; i++, text++) {
        if (!isdigit((unsigned char)*text))
            return NULL;
        *value = *value * 10 + (*text - '0');
    }
    return *value <= highest ? text : NULL;
}

const char *jt_date_parse(const char *text, int64_t *day)
{
    int year, month, of_month;
    text = digits(digits(digits(text, 0, 4, 9999, &year), '-', 2, 12, &month), '-', 2, 31, &of_month);
    struct tm parts = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = of_month };
    *day = timegm(&parts) * JT_SECOND / JT_DAY;
    return year > 0 && parts.tm_mon == month - 1 && parts.tm_mday == of_month ? text : NULL;
}

int64_t jt_time_parse(const char *text)
{
    int64_t day;
    int hour, minute, second, zone_hour = 0, zone_minute = 0;
    text = digits(jt_date_parse(text, &day), 'T', 2, 23, &hour);
    text = digits(text, ':', 2, 59, &minute);
    text = digits(text, ':', 2, 60, &second);
    if (!text)
        return JT_UNKNOWN;
    int64_t time = day * JT_DAY + hour * JT_HOUR + minute * JT_MINUTE + second * JT_SECOND;
    if (*text == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++text); worth /= 10)
            time += (*text - '0') * worth;
    char zone = *text++;
    if (zone == '+' || zone == '-')
        text = digits(digits(text, 0, 2, 23, &zone_hour), ':', 2, 59, &zone_minute);
    else if (zone != 'Z')
        return JT_UNKNOWN;
    time -= (zone == '-' ? -1 : 1) * (zone_hour * JT_HOUR + zone_minute * JT_MINUTE);
    return text && !*text && time >= 0 && time <= JT_TIME_MAX ? time : JT_UNKNOWN;
}
