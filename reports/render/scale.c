#include "reports/render/scale.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "lib/base/memory.h"
#include "lib/base/units.h"

enum { STEPS_MAX = 5 };

/* Each is used from `from` on. */
static const struct size {
    const char *name;
    double per, from;
} sizes[][6] = {
    [JT_UNIT_NUMBER] = { { "", 1 }, { "thousands", 1e3, 1e5 }, { "millions", 1e6, 1e7 } },
    [JT_UNIT_RATIO] = { { "%", 0.01 } },
    [JT_UNIT_BYTES] = { { "B", 1 },
                        { "KiB", 0x1p10, 0x1p10 },
                        { "MiB", 0x1p20, 0x1p20 },
                        { "GiB", 0x1p30, 0x1p30 },
                        { "TiB", 0x1p40, 0x1p40 } },
    [JT_UNIT_BYTE_RATE] = { { "B/s", 1 },
                            { "KiB/s", 0x1p10, 0x1p10 },
                            { "MiB/s", 0x1p20, 0x1p20 },
                            { "GiB/s", 0x1p30, 0x1p30 },
                            { "TiB/s", 0x1p40, 0x1p40 } },
    [JT_UNIT_SECONDS] = { { "s", 1 }, { "min", 60, 180 }, { "h", 3600, 3 * 3600 }, { "days", 86400, 5 * 86400 } },
    [JT_UNIT_WATTS] = { { "W", 1 }, { "kW", 1e3, 2e3 }, { "MW", 1e6, 2e6 } },
    [JT_UNIT_DAYS] = { { "", 1 } },
};

static double round_step(double top)
{
    static const double factors[] = { 1, 2, 2.5, 5, 10 };
    double power = pow(10, floor(log10(top / STEPS_MAX)));
    size_t i = 0;
    while (factors[i] < 10 && (factors[i] * power * STEPS_MAX < top * (1 - 1e-9) || factors[i] * power == 2.5))
        i++;
    return factors[i] * power;
}

/* Seconds, minutes and hours are counted as a clock does. */
static double clock_step(double top, double per)
{
    static const double sixties[] = { 1, 2, 5, 10, 15, 30, 60 }, hours[] = { 1, 2, 3, 4, 6, 12, 24 };
    const double *step = per == 3600 ? hours : sixties;
    while (top > *step * (STEPS_MAX + 1))
        step++;
    return *step;
}

/* Days, weeks, and about months, quarters or years. */
static double calendar_step(double top)
{
    static const double steps[] = { 1, 2, 7, 14, 31, 61, 92, 183, 366 };
    for (size_t i = 0; i < JT_COUNT(steps); i++)
        if (top <= steps[i] * STEPS_MAX)
            return steps[i];
    return 366 * ceil(top / 366 / STEPS_MAX);
}

static struct jt_short_text date_at(const struct jt_axis *axis, double value)
{
    struct jt_short_text date = jt_time_format((axis->first_day + (int64_t)value) * JT_DAY);
    date.text[10] = '\0';
    return date;
}

struct jt_ticks jt_ticks_for(const struct jt_axis *axis, double highest, bool round_up)
{
    double top = fmax(highest, axis->least);
    if (!(top > 0))
        top = 1;
    const struct size *size = sizes[axis->unit];
    while (size[1].name && top >= size[1].from)
        size++;
    struct jt_ticks ticks = { top, round_step(top / size->per) * size->per, size->per, axis };
    if (axis->unit == JT_UNIT_DAYS)
        ticks.step = calendar_step(top);
    if (axis->unit == JT_UNIT_SECONDS && top >= 3 && size->per <= 3600)
        ticks.step = clock_step(top / size->per, size->per) * size->per;
    if (round_up) /* a hair above a tick is not worth a whole step more */
        ticks.top = fmax(top, ceil(top / ticks.step - 0.1) * ticks.step);
    snprintf(ticks.title, sizeof ticks.title, *size->name ? "%s (%s)" : "%s", axis->label, size->name);
    return ticks;
}

struct jt_short_text jt_ticks_label(const struct jt_ticks *ticks, double value)
{
    if (ticks->axis->unit != JT_UNIT_DAYS)
        return jt_format_number(value / ticks->per);
    struct jt_short_text label = { "" }; /* a date at the very end would not fit */
    if (value < 0.93 * ticks->top)
        label = date_at(ticks->axis, value);
    return label;
}

struct jt_short_text jt_axis_reading(const struct jt_axis *axis, double value)
{
    struct jt_short_text out = { "" };
    if (isnan(value))
        return out;
    int64_t whole = (int64_t)fmin(round(value), 9e15);
    switch (axis->unit) {
    case JT_UNIT_RATIO:
        return jt_format_percent(value);
    case JT_UNIT_BYTES:
        return jt_format_size(whole);
    case JT_UNIT_BYTE_RATE:
        snprintf(out.text, sizeof out.text, "%.40s/s", jt_format_size(whole).text);
        return out;
    case JT_UNIT_SECONDS:
        return jt_format_duration((int64_t)fmin(round(value * 1000), 9e15));
    case JT_UNIT_WATTS:
        snprintf(out.text, sizeof out.text, "%" PRId64 " W", whole);
        return out;
    case JT_UNIT_DAYS:
        return date_at(axis, value);
    default:
        return jt_format_number(value);
    }
}
