#include "ingest/readers/time_text.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "ingest/readers/local_time.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

enum { TEXT_MAX = 100, UNSET = -1 };

/* What a text says. */
struct clock {
    int64_t wall; /* counted as if the zone were UTC */
    bool has_seconds;
    char zone[16]; /* an offset, an abbreviation, or empty */
};

/* JT_UNKNOWN unless the parts name a day that exists. */
static int64_t midnight(const struct tm *parts, int weekday)
{
    struct tm day = { .tm_year = parts->tm_year, .tm_mon = parts->tm_mon, .tm_mday = parts->tm_mday };
    int64_t time = timegm(&day) * JT_SECOND;
    bool exists = time >= 0 && time <= JT_TIME_MAX && day.tm_mday == parts->tm_mday;
    return exists && (weekday == UNSET || weekday == day.tm_wday) ? time : JT_UNKNOWN;
}

/* strptime passes over a zone's name, so the format is read in two parts around it. */
static const char *parse_with_zone(const char *text, const char *format, struct tm *parts, struct clock *clock)
{
    const char *name = strstr(format, "%Z");
    if (!name)
        return strptime(text, format, parts);
    g_autofree char *before = g_strndup(format, (size_t)(name - format));
    const char *rest = strptime(text, before, parts);
    int length = 0;
    while (rest && (g_ascii_isalnum(rest[length]) || (!length && (*rest == '+' || *rest == '-'))))
        length++;
    if (!length)
        return NULL;
    g_snprintf(clock->zone, sizeof clock->zone, "%.*s", length, rest);
    return strptime(rest + length, name + strlen("%Z"), parts);
}

static bool read_by_format(const char *text, const char *format, struct clock *clock)
{
    struct tm parts = { .tm_sec = UNSET, .tm_gmtoff = LONG_MAX };
    const char *rest = parse_with_zone(text, format, &parts, clock);
    if (!rest || rest[strspn(rest, " ")])
        return false;
    clock->has_seconds = parts.tm_sec != UNSET;
    clock->wall = midnight(&parts, UNSET);
    if (!jt_known(clock->wall))
        return false;
    clock->wall += parts.tm_hour * JT_HOUR + parts.tm_min * JT_MINUTE + MAX(parts.tm_sec, 0) * JT_SECOND;
    if (parts.tm_gmtoff != LONG_MAX) { /* from %z or %s */
        clock->wall -= parts.tm_gmtoff * JT_SECOND;
        g_strlcpy(clock->zone, "Z", sizeof clock->zone);
    }
    return true;
}

int jt_time_format_check(const char *format, struct jt_error *err)
{
    const time_t sample = 1764109860; /* an evening late in a month, on the minute */
    char text[4 * TEXT_MAX];
    struct tm parts;
    struct clock clock = { 0 };
    if (!format || strstr(format, "%s"))
        return 0;
    gmtime_r(&sample, &parts);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    size_t length = strftime(text, sizeof text, format, &parts);
#pragma GCC diagnostic pop
    if (length && read_by_format(text, format, &clock) && clock.wall == sample * JT_SECOND)
        return 0;
    jt_fail(err, EINVAL, "--time-format \"%.60s\" does not give the year, month, day, hour and minute", format);
    return jt_hint(err, "Write it as for strftime, such as '%%d/%%m/%%Y %%H:%%M:%%S'.");
}

static int weekday_named(const char *word)
{
    static const char *const names[] = { "sunday",   "monday", "tuesday", "wednesday",
                                         "thursday", "friday", "saturday" };
    for (int day = 0; day < (int)JT_COUNT(names); day++)
        if (strlen(word) >= 3 && g_ascii_strncasecmp(word, names[day], strlen(word)) == 0)
            return day;
    return UNSET;
}

/* Returns how many different days the text can mean, up to two. */
static int read_date(const char *text, int64_t *day)
{
    static const struct {
        const char *format;
        bool never_with_dots;
    } forms[] = {
        { "%Y/%m/%d" }, { "%d/%m/%Y" }, { "%m/%d/%Y", true }, { "%d/%m/%y" }, { "%m/%d/%y", true }, { "%y/%m/%d" },
        { "%Y/%b/%d" }, { "%d/%b/%Y" }, { "%b/%d/%Y" },       { "%d/%b/%y" }, { "%b/%d/%y" },
    };
    jt_auto(jt_strings) words = { 0 }, kept = { 0 };
    int weekday = UNSET;
    jt_strings_split(&words, text, " -/.,()_");
    for (size_t i = 0; i < words.count; i++) {
        if (weekday_named(words.items[i]) == UNSET)
            jt_strings_push(&kept, jt_strdup(words.items[i]));
        else
            weekday = weekday_named(words.items[i]);
    }
    g_autofree char *date = jt_strings_join(&kept, "/");
    if (kept.count == 1 && strlen(date) == strlen("20260131")) {
        free(date);
        date = jt_format("%.4s/%.2s/%.2s", kept.items[0], kept.items[0] + 4, kept.items[0] + 6);
    }
    *day = JT_UNKNOWN;
    for (size_t i = 0; i < JT_COUNT(forms); i++) {
        struct tm parts = { 0 };
        const char *rest = strptime(date, forms[i].format, &parts);
        if (!rest || *rest || (forms[i].never_with_dots && strchr(text, '.')))
            continue;
        int64_t reading = midnight(&parts, weekday);
        if (jt_known(reading) && jt_known(*day) && reading != *day)
            return 2;
        *day = jt_or(*day, reading);
    }
    return jt_known(*day);
}

static const GRegex *clock_pattern(void)
{
    static GRegex *pattern;
    if (g_once_init_enter(&pattern)) {
        const char *text = "(?:(?<=\\d)T)?(?<!\\d)(\\d\\d?):([0-5]\\d)(?::([0-5]\\d)(?:[.,]\\d+)?)?(?![\\d:])"
                           "(?: ?([AaPp])[Mm]\\b)?(?: ?(Z|[A-Z]{3,5}|[+-]\\d\\d(?::?\\d\\d)?)(?= |$))?";
        g_once_init_leave(&pattern, g_regex_new(text, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL));
    }
    return pattern;
}

/* Finds the time of day, and takes what stands around it for the date. Returns as read_date does. */
static int read_by_usual_forms(const char *text, struct clock *clock)
{
    enum { HOUR = 1, MINUTE, SECOND, HALF_DAY, ZONE, GROUPS };
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(clock_pattern(), text, 0, &match))
        return 0;
    char group[GROUPS][sizeof clock->zone] = { 0 };
    int from, to;
    for (int i = HOUR; i < GROUPS; i++)
        if (g_match_info_fetch_pos(match, i, &from, &to) && from >= 0)
            g_snprintf(group[i], sizeof group[i], "%.*s", to - from, text + from);
    int64_t hour = jt_parse_count(group[HOUR]);
    if (hour > (*group[HALF_DAY] ? 12 : 23))
        return 0;
    if (*group[HALF_DAY])
        hour = hour % 12 + (g_ascii_toupper(*group[HALF_DAY]) == 'P' ? 12 : 0);
    g_match_info_fetch_pos(match, 0, &from, &to);
    g_autofree char *date = jt_format("%.*s %s", from, text, text + to);
    int readings = read_date(date, &clock->wall);
    clock->wall += hour * JT_HOUR + jt_parse_count(group[MINUTE]) * JT_MINUTE;
    clock->wall += jt_or(jt_parse_count(group[SECOND]), 0) * JT_SECOND;
    clock->has_seconds = *group[SECOND];
    g_strlcpy(clock->zone, group[ZONE], sizeof clock->zone);
    return readings;
}

/* A spreadsheet counts days from 1899-12-30. With fewer than five decimals, the number may have been rounded by
 * minutes, unless it is a whole number of seconds. */
static bool read_day_number(const char *text, struct clock *clock)
{
    enum { DIGITS = 5, DAYS_TO_1970 = 25569, SECONDS_A_DAY = 86400 };
    const char *fraction = jt_text_after_shape(text, "00000");
    if (!fraction || (*fraction != '.' && *fraction != ',') || fraction[1 + strspn(fraction + 1, "0123456789")])
        return false;
    g_autofree char *number = g_strdelimit(jt_strdup(text), ",", '.');
    double seconds = (g_ascii_strtod(number, NULL) - DAYS_TO_1970) * SECONDS_A_DAY;
    clock->wall = llround(seconds) * JT_SECOND;
    clock->has_seconds = strlen(fraction + 1) >= DIGITS || fabs(seconds - round(seconds)) < 0.001;
    return clock->wall > 0 && clock->has_seconds;
}

static bool zone_is_called(GTimeZone *zone, int64_t time, const char *name)
{
    int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time / JT_SECOND);
    return jt_text_equal(g_time_zone_get_abbreviation(zone, interval), name);
}

/* Several zones share most abbreviations, so only those of the given zone are known. */
static int64_t universal_time(const struct clock *clock, GTimeZone *zone)
{
    const char *name = clock->zone;
    if (jt_text_equal(name, "Z") || jt_text_equal(name, "UTC") || jt_text_equal(name, "GMT"))
        return clock->wall;
    if (*name == '+' || *name == '-')
        return jt_time_with_offset(clock->wall, name,
                                   strchr(name, ':')  ? "00:00"
                                   : strlen(name) > 3 ? "0000"
                                                      : "00");
    struct jt_moment moment = jt_moment_in_zone(zone, clock->wall);
    if (zone_is_called(zone, moment.early, name))
        return moment.early;
    return zone_is_called(zone, moment.late, name) ? moment.late : JT_UNKNOWN;
}

int jt_time_text_read(const char *text, const char *format, GTimeZone *zone, struct jt_time_text *time,
                      struct jt_error *err)
{
    struct clock clock = { 0 };
    int readings = 0;
    if (format)
        readings = read_by_format(text, format, &clock);
    else if (strlen(text) < TEXT_MAX)
        readings = read_day_number(text, &clock) ? 1 : read_by_usual_forms(text, &clock);
    if (!readings && format)
        return jt_fail(err, EINVAL, "not a time of the form that --time-format names, \"%.60s\"", format);
    if (!readings)
        return jt_fail(err, EINVAL, "not a full date and time of a known form; name its form with --time-format");
    if (readings > 1)
        return jt_fail(err, EINVAL,
                       "which can be more than one date; name its form with --time-format, such as "
                       "'%%d/%%m/%%Y %%H:%%M:%%S' or '%%m/%%d/%%Y %%H:%%M:%%S'");
    int64_t moment = *clock.zone ? universal_time(&clock, zone) : clock.wall;
    if (!jt_known(moment))
        return jt_fail(err, EINVAL, "but %s is not the time of %s on that day; name the zone with --timezone",
                       clock.zone, g_time_zone_get_identifier(zone));
    *time = (struct jt_time_text){ jt_time_format(moment), clock.has_seconds };
    if (!*clock.zone)
        time->iso.text[strlen("2026-01-31T22:00:05")] = '\0';
    return 0;
}
