#include "ingest/readers/slurm/sacct_values.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ingest/readers/slurm/sacct_row.h"
#include "ingest/readers/time_text.h"

#define DIGITS "0123456789"

static bool is_id(const char *text)
{
    const char *rest = text + strspn(text, DIGITS);
    if (rest == text)
        return false;
    if (jt_text_after(rest, "_["))
        return true;
    if ((*rest == '_' || *rest == '+') && g_ascii_isdigit(rest[1]))
        rest += 1 + strspn(rest + 1, DIGITS);
    return !*rest || (*rest == '.' && g_ascii_isalnum(rest[1]) && !strchr(rest, ' ') && !strstr(rest, "E+") &&
                      !strstr(rest, "e+"));
}

static bool is_time(const char *text)
{
    enum { EPOCH_DIGITS = 9, LOCAL = 19 };
    size_t digits = strspn(text, DIGITS);
    if (!text[digits])
        return digits >= EPOCH_DIGITS;
    if (digits != 4 || text[4] != '-' || strlen(text) < LOCAL || !strchr("T ", text[10]) || text[13] != ':' ||
        text[16] != ':')
        return false;
    const char *zone = text + LOCAL;
    if (*zone == '+' || *zone == '-')
        return strlen(zone) >= strlen("+0100") && !strchr(zone, ' ');
    return !*zone || (*zone != ' ' && jt_known(jt_time_parse(text)));
}

static bool is_no_limit(const char *text)
{
    return strcmp(text, "UNLIMITED") == 0 || strcmp(text, "Partition_Limit") == 0 || strcmp(text, "INVALID") == 0;
}

/* Without --noconvert, sacct writes 2560 as 2.50K. */
static bool is_number(const char *text)
{
    if (!text[strspn(text, DIGITS)])
        return true;
    const char *unit = text + strspn(text, DIGITS ".");
    return (unit > text && (*unit == 'K' || *unit == 'M') && !unit[1]) || is_no_limit(text);
}

/* One that sacct cut short ends in a plus, and is spelled anew. */
static bool is_state(const char *text)
{
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    return !*text || *text == '?' || (length >= strlen("FAILED") && text[length] != '+');
}

bool jt_sacct_has_shape(enum jt_sacct_kind kind, const char *text)
{
    switch (kind) {
    case JT_SACCT_IS_ID:
        return is_id(text);
    case JT_SACCT_IS_TIME:
        return jt_sacct_is_unset(text) || is_time(text);
    case JT_SACCT_IS_DURATION:
        return !*text || jt_known(jt_sacct_duration(text)) || is_no_limit(text);
    case JT_SACCT_IS_NUMBER:
        return is_number(text);
    case JT_SACCT_IS_STATE:
        return is_state(text);
    case JT_SACCT_IS_EXIT:
        return !text[strspn(text, DIGITS ":")];
    case JT_SACCT_IS_TRES:
        return !*text || strchr(text, '=');
    case JT_SACCT_IS_HOSTS:
        return !strchr(text, '=');
    default:
        return kind != JT_SACCT_IS_NOTHING || !*text;
    }
}

const char *jt_sacct_state_starting(const char *start, size_t length)
{
    static const char *const states[] = { "BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE",  "FAILED",
                                          "NODE_FAIL", "OUT_OF_MEMORY", "PENDING",   "PREEMPTED", "REQUEUED",
                                          "RESIZING",  "REVOKED",       "RUNNING",   "SUSPENDED", "TIMEOUT" };
    const char *found = NULL;
    for (size_t i = 0; i < JT_COUNT(states); i++) {
        if (g_ascii_strncasecmp(states[i], start, length) != 0)
            continue;
        if (found)
            return NULL;
        found = states[i];
    }
    return found;
}

/* Copies the digits of a number such as 1,234,567. Returns false unless they stand in such groups. */
static bool ungroup(const char *text, struct jt_short_text *digits)
{
    static const char *const separators[] = { ",", ".", " ", "'", "\u00a0", "\u202f" };
    size_t first = strspn(text, DIGITS), count = first;
    if (first < 1 || first > 3 || *text == '0' || strlen(text) >= sizeof digits->text)
        return false;
    const char *separator = NULL, *rest = text + first;
    for (size_t i = 0; i < JT_COUNT(separators); i++)
        if (jt_text_after(rest, separators[i]))
            separator = separators[i];
    g_strlcpy(digits->text, text, first + 1);
    while (separator && jt_text_after(rest, separator) && strspn(rest + strlen(separator), DIGITS) == 3) {
        rest += strlen(separator) + 3;
        g_strlcpy(digits->text + count, rest - 3, 4);
        count += 3;
    }
    return !*rest;
}

/* Such as 2.048E+03. A spreadsheet shows only the first digits so, and the others are lost. */
static int respell_exponent(const char *text, struct jt_short_text *digits, struct jt_error *err)
{
    size_t decimals = text[1] == '.' || text[1] == ',' ? strspn(text + 2, DIGITS) : 0;
    const char *e = text + 1 + (decimals ? decimals + 1 : 0);
    int64_t exponent = g_ascii_toupper(*e) == 'E' && e[1] == '+' ? jt_parse_count(e + 2) : JT_UNKNOWN;
    if (!jt_known(exponent))
        return jt_fail(err, EINVAL, "not a whole number");
    if (exponent > (int64_t)decimals)
        return jt_fail(err, EINVAL, "which may have been rounded; save the column with all of its digits");
    if (decimals && text + 2 + exponent + strspn(text + 2 + exponent, "0") != e)
        return jt_fail(err, EINVAL, "not a whole number");
    g_snprintf(digits->text, sizeof digits->text, "%c%.*s", *text, (int)exponent, text + 2);
    return 0;
}

static int respell_number(const char *text, struct jt_short_text *digits, struct jt_error *err)
{
    size_t whole = strspn(text, DIGITS);
    if (!whole || strlen(text) >= sizeof digits->text)
        return jt_fail(err, EINVAL, "not a whole number");
    const char *point = text + whole;
    bool zero_fraction = (*point == '.' || *point == ',') && point[1] && !point[1 + strspn(point + 1, "0")];
    bool grouped = ungroup(text, digits);
    if (zero_fraction && grouped)
        return jt_fail(err, EINVAL, "which is %.*s or %s; save the column without separators", (int)whole, text,
                       digits->text);
    if (zero_fraction)
        g_strlcpy(digits->text, text, whole + 1);
    return zero_fraction || grouped ? 0 : respell_exponent(text, digits, err);
}

/* Python and pandas write "1 day, 2:00:05" and "1 days 02:00:05". */
static int respell_duration(const char *text, struct jt_short_text *duration, struct jt_error *err)
{
    int days = (int)strspn(text, DIGITS);
    const char *clock = jt_text_after(text + days, " day");
    if (days && clock && strlen(text) < sizeof duration->text)
        g_snprintf(duration->text, sizeof duration->text, "%.*s-%s", days, text, clock + strspn(clock, "s, "));
    if (jt_known(jt_sacct_duration(duration->text)))
        return 0;
    return jt_fail(err, EINVAL, "not a duration with seconds, such as 1-02:00:05");
}

static int respell_state(const char *text, struct jt_short_text *state, struct jt_error *err)
{
    size_t length = strcspn(text, " +");
    const char *name = jt_sacct_state_starting(text, length);
    if (!name || (strlen(name) != length && text[length] != '+'))
        return jt_fail(err, EINVAL, "not a state");
    g_strlcpy(state->text, name, sizeof state->text);
    return 0;
}

/* Dumps may have been joined, so sacct's own spelling is read even where a format is named. */
static int respell_time(const char *text, const struct jt_read_options *options, struct jt_sacct_value *value,
                        struct jt_error *err)
{
    struct jt_time_text time;
    struct jt_error unused;
    if (jt_time_text_read(text, options->time_format, options->zone, &time, err) == 0) {
        *value = (struct jt_sacct_value){ time.iso, !time.has_seconds };
        return 0;
    }
    if (jt_sacct_has_shape(JT_SACCT_IS_TIME, text) && strlen(text) < sizeof value->spelled.text) {
        g_strlcpy(value->spelled.text, text, sizeof value->spelled.text);
        return 0;
    }
    return respell_number(text, &value->spelled, &unused) == 0 && is_time(value->spelled.text) ? 0 : -1;
}

int jt_sacct_respell(enum jt_sacct_kind kind, const char *text, const struct jt_read_options *options,
                     struct jt_sacct_value *value, struct jt_error *err)
{
    static const char *const empty_cells[] = { "NA", "NaN", "nan", "NaT", "<NA>", "null", "NULL", NULL };
    *value = (struct jt_sacct_value){ 0 };
    if (kind > JT_SACCT_IS_ID && g_strv_contains(empty_cells, text))
        return 0;
    switch (kind) {
    case JT_SACCT_IS_ID:
        if (respell_number(text, &value->spelled, err) == 0)
            return 0;
        return strstr(text, "E+") ? -1 : jt_fail(err, EINVAL, "not a job id");
    case JT_SACCT_IS_TIME:
        return respell_time(text, options, value, err);
    case JT_SACCT_IS_DURATION:
        return respell_duration(text, &value->spelled, err);
    case JT_SACCT_IS_NUMBER:
        return respell_number(text, &value->spelled, err);
    case JT_SACCT_IS_STATE:
        return respell_state(text, &value->spelled, err);
    case JT_SACCT_IS_EXIT:
        return jt_fail(err, EINVAL, "not an exit code");
    case JT_SACCT_IS_TRES:
        return jt_fail(err, EINVAL, "not a list such as cpu=4,mem=1G");
    case JT_SACCT_IS_NOTHING:
        return jt_fail(err, EINVAL, "not empty");
    default:
        return jt_fail(err, EINVAL, "not a name or a list of names");
    }
}
