#include "lib/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

/* Reads digits with an optional fraction as value / scale, and returns what follows, or NULL. */
static const char *decimal(const char *text, int64_t *value, int64_t *scale)
{
    bool fraction = false, any = false;
    *value = 0;
    *scale = 1;
    for (;; text++) {
        if (*text == '.' && !fraction && isdigit((unsigned char)text[1])) {
            fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)*text))
            return any ? text : NULL;
        any = true;
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *text - '0', value) ||
            (fraction && __builtin_mul_overflow(*scale, 10, scale)))
            return NULL;
    }
}

int64_t jt_parse_count(const char *text)
{
    int64_t value, scale;
    const char *rest = decimal(text, &value, &scale);
    return rest && !*rest && scale == 1 ? value : JT_UNKNOWN;
}

int64_t jt_parse_millionths(const char *text)
{
    int64_t value, scale;
    const char *rest = decimal(text, &value, &scale);
    return rest && !*rest && scale <= JT_MILLION ? jt_scale(value, JT_MILLION, scale) : JT_UNKNOWN;
}

int64_t jt_parse_duration(const char *text)
{
    static const struct {
        const char *suffix;
        int64_t length;
    } units[] = { { "ms", 1 },          { "s", JT_SECOND }, { "m", JT_MINUTE },
                  { "min", JT_MINUTE }, { "h", JT_HOUR },   { "d", JT_DAY } };
    int64_t value, scale;
    const char *rest = decimal(text, &value, &scale);
    for (size_t i = 0; rest && i < JT_COUNT(units); i++)
        if (strcasecmp(rest + strspn(rest, " "), units[i].suffix) == 0)
            return jt_scale(value, units[i].length, scale);
    return JT_UNKNOWN;
}

int64_t jt_parse_size(const char *text, int64_t bare_unit)
{
    static const char prefixes[] = "BKMGTP";
    int64_t value, scale;
    const char *rest = decimal(text, &value, &scale);
    if (!rest)
        return JT_UNKNOWN;
    if (!*rest)
        return jt_scale(value, bare_unit, scale);
    rest += strspn(rest, " ");
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest++)) : NULL;
    if (!prefix || (*rest && strcasecmp(rest, "B") != 0 && strcasecmp(rest, "iB") != 0))
        return JT_UNKNOWN;
    return jt_scale(value, INT64_C(1) << (10 * (prefix - prefixes)), scale);
}

static struct jt_short_text with_decimals(double value, int decimals, const char *unit)
{
    struct jt_short_text out;
    snprintf(out.text, sizeof out.text - 8, "%.*f", decimals, value);
    size_t length = strlen(out.text);
    while (decimals && out.text[length - 1] == '0')
        length--;
    length -= out.text[length - 1] == '.';
    snprintf(out.text + length, sizeof out.text - length, "%s", unit);
    return out;
}

struct jt_short_text jt_format_size(int64_t bytes)
{
    static const char *const units[] = { " B", " KiB", " MiB", " GiB", " TiB", " PiB" };
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < JT_COUNT(units); unit++)
        value /= 1024;
    return with_decimals(value, value < 100 ? 1 : 0, units[unit]);
}

static struct jt_short_text two_units(int64_t count, int64_t per_large, const char *large, const char *small)
{
    struct jt_short_text out;
    if (count % per_large)
        snprintf(out.text, sizeof out.text, "%" PRId64 " %s %d %s", count / per_large, large,
                 (int)(count % per_large), small);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64 " %s", count / per_large, large);
    return out;
}

struct jt_short_text jt_format_duration(int64_t ms)
{
    if (ms < JT_SECOND)
        return with_decimals((double)ms / 1000, 3, " s");
    if (ms < JT_MINUTE)
        return with_decimals((double)ms / 1000, ms < 10 * JT_SECOND ? 2 : 1, " s");
    if (ms < JT_HOUR)
        return two_units(jt_scale(ms, 1, JT_SECOND), 60, "min", "s");
    return two_units(jt_scale(ms, 1, JT_MINUTE), 60, "h", "min");
}

struct jt_short_text jt_format_number(double value)
{
    int decimals = 2;
    for (double size = value < 0 ? -value : value; size > 0 && size < 1 && decimals < 9; decimals++)
        size *= 10;
    return with_decimals(value, decimals, "");
}

struct jt_short_text jt_format_percent(double ratio)
{
    bool near_an_end = ratio < 0.01 || (ratio > 0.99 && ratio < 1);
    return with_decimals(ratio * 100, near_an_end ? 1 : 0, " %");
}
