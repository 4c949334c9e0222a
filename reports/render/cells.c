#include "reports/render/cells.h"

#include <glib.h>
#include <math.h>
#include <time.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "reports/render/values.h"

enum { NAME_MAX_CHARACTERS = 20 };

const struct jt_list_column jt_job_headings[] = {
    { "JOB", "job_id" },
    { "CLUSTER", "cluster" },
    { "USER", "user" },
    { "STATE", "state" },
    { "START", "start", JT_CELL_TIME },
    { "ELAPSED", "elapsed_seconds", JT_CELL_SECONDS },
    { "CORES", "allocated.cores", JT_CELL_NUMBER },
    { "CPU", "cpu.efficiency", JT_CELL_PERCENT },
    { "MEM", "memory.efficiency", JT_CELL_PERCENT },
    { "GPU", "gpu.utilization", JT_CELL_PERCENT },
    { "CHARGED H", "charge.charged_hours", JT_CELL_NUMBER },
    { "NAME", "name", JT_CELL_NAME },
    { 0 },
};

static int64_t whole(double value)
{
    return (int64_t)fmin(round(value), 9e18);
}

static struct jt_short_text energy(double joules)
{
    static const struct {
        const char *name;
        double per;
    } units[] = { { "J", 1 }, { "Wh", 3600 }, { "kWh", 3.6e6 }, { "MWh", 3.6e9 } };
    struct jt_short_text out;
    size_t u = 0;
    while (u + 1 < JT_COUNT(units) && joules >= units[u + 1].per)
        u++;
    double value = joules / units[u].per;
    g_snprintf(out.text, sizeof out.text, value < 999 ? "%.3g %s" : "%.0f %s", value, units[u].name);
    return out;
}

struct jt_short_text jt_figure(const json_t *json, const char *path, enum jt_cell_kind kind)
{
    struct jt_short_text out = { "-" };
    double value = jt_number_at(json, path);
    const char *time = jt_text_at(json, path);
    struct tm local;
    if (kind == JT_CELL_TIME && time && localtime_r(&(time_t){ jt_time_parse(time) / JT_SECOND }, &local))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M %Z", &local);
    if (isnan(value))
        return out;
    switch (kind) {
    case JT_CELL_PERCENT:
        return jt_format_percent(value);
    case JT_CELL_SIZE:
        return jt_format_size(whole(value));
    case JT_CELL_SECONDS:
        return jt_format_duration(whole(value * 1000));
    case JT_CELL_JOULES:
        return energy(value);
    default:
        return jt_format_number(value);
    }
}

char *jt_cell(const json_t *json, const char *path, enum jt_cell_kind kind)
{
    if (kind >= JT_CELL_TIME)
        return jt_strdup(jt_figure(json, path, kind).text);
    const char *text = jt_text_at(json, path);
    char *cell = jt_text_printable(text ? text : "-");
    if (kind == JT_CELL_NAME && g_utf8_strlen(cell, -1) > NAME_MAX_CHARACTERS)
        g_strlcpy(g_utf8_offset_to_pointer(cell, NAME_MAX_CHARACTERS - 3), "...", 4);
    return cell;
}
