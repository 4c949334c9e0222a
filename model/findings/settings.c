#include "model/findings/settings.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "lib/base/number.h"
#include "lib/base/units.h"
#include "model/findings/findings.h"

/* Raise this when code that the rules share changes their results. A single rule has its own version. */
#define SHARED_VERSION 4
#define USUAL_FINDINGS_AFTER JT_MINUTE
#define LINK_MAX_LENGTH 500

static double parse_number(const char *text)
{
    return jt_ratio(jt_parse_millionths(text), JT_MILLION);
}

static double parse_share(const char *text)
{
    bool percent = jt_text_ends_with(text, "%");
    g_autofree char *digits = g_strchomp(g_strndup(text, strlen(text) - percent));
    double share = jt_ratio(jt_scale(jt_parse_millionths(digits), 1, percent ? 100 : 1), JT_MILLION);
    return share > 1 ? NAN : share;
}

static double parse_duration(const char *text)
{
    return jt_ratio(jt_parse_duration(text), 1);
}

static double parse_size(const char *text)
{
    return jt_ratio(jt_parse_size(text, 1), 1);
}

static const struct {
    double (*parse)(const char *text); /* NaN for bad text */
    const char *name, *wanted;
} kinds[] = {
    [JT_THRESHOLD_SHARE] = { parse_share, "share", "from 0 to 100%, such as \"40%\" or \"0.4\"" },
    [JT_THRESHOLD_NUMBER] = { parse_number, "number", "such as \"2\" or \"1.5\"" },
    [JT_THRESHOLD_DURATION] = { parse_duration, "duration", "followed by s, m or h, such as \"30m\"" },
    [JT_THRESHOLD_SIZE] = { parse_size, "size", "followed by K, M or G, such as \"4G\"" },
};

static int check_threshold(const struct jt_threshold *threshold, const char *value, struct jt_error *err)
{
    if (!*value || !isnan(kinds[threshold->kind].parse(value)))
        return 0;
    jt_fail(err, EINVAL, "%s = \"%s\" is not a %s", threshold->key, value, kinds[threshold->kind].name);
    return jt_hint(err, "Use a number %s.", kinds[threshold->kind].wanted);
}

/* The check is strict because the text becomes a link on pages, and is printed on terminals. */
static int check_link(const char *value, struct jt_error *err)
{
    const char *rest = jt_text_after(value, "https://");
    if (!rest)
        rest = jt_text_after(value, "http://");
    bool good = rest && *rest && strlen(value) <= LINK_MAX_LENGTH;
    for (const char *c = value; *c; c++)
        good &= g_ascii_isgraph(*c) && !strchr("\"<>\\", *c);
    if (good || !*value)
        return 0;
    jt_fail(err, EINVAL, "link = \"%.100s\" is not a web address", value);
    return jt_hint(err, "Start it with https://, and percent-encode spaces, quotes and what is not ASCII.");
}

static bool means_no(const char *value)
{
    return strcasecmp(value, "no") == 0 || strcasecmp(value, "false") == 0 || strcasecmp(value, "off") == 0;
}

static int check_enabled(const char *value, struct jt_error *err)
{
    bool yes = strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0 || strcasecmp(value, "on") == 0;
    if (yes || means_no(value) || !*value)
        return 0;
    jt_fail(err, EINVAL, "enabled = \"%s\" is neither yes nor no", value);
    return jt_hint(err, "To switch the finding off, write: enabled = no");
}

int jt_finding_check_setting(const char *id, const char *key, const char *value, struct jt_error *err)
{
    const struct jt_finding *finding = jt_finding_named(id);
    if (!finding || !key)
        return jt_finding_check_id(id, err);
    if (strcmp(key, "enabled") == 0)
        return check_enabled(value, err);
    if (strcmp(key, "link") == 0)
        return check_link(value, err);
    g_autoptr(GString) keys = g_string_new("enabled, link");
    for (size_t t = 0; t < JT_THRESHOLDS_MAX && finding->thresholds[t]; t++) {
        if (strcmp(key, finding->thresholds[t]->key) == 0)
            return check_threshold(finding->thresholds[t], value, err);
        g_string_append_printf(keys, ", %s", finding->thresholds[t]->key);
    }
    jt_fail(err, EINVAL, "[finding %s] has no setting \"%s\"", id, key);
    return jt_hint(err, "Use one of: %s.", keys->str);
}

/* "" if the key is not set. */
static const char *value_of(const struct jt_strings *sections, const char *id, const char *key)
{
    const char *value = "";
    for (size_t i = 0; i < sections->count; i += 3)
        if (jt_text_equal(sections->items[i], id) && jt_text_equal(sections->items[i + 1], key))
            value = sections->items[i + 2];
    return value;
}

bool jt_finding_is_on(const struct jt_strings *sections, const char *id)
{
    return !means_no(value_of(sections, id, "enabled"));
}

const char *jt_finding_link(const struct jt_strings *sections, const char *id)
{
    const char *link = value_of(sections, id, "link");
    return *link ? link : NULL;
}

/* Writes a line to `differences` for each threshold that is not at its default. */
static void change_thresholds(struct jt_policy *policy, const struct jt_finding *finding,
                              const struct jt_strings *sections, GString *differences)
{
    for (size_t t = 0; t < JT_THRESHOLDS_MAX && finding->thresholds[t]; t++) {
        const struct jt_threshold *threshold = finding->thresholds[t];
        double value = kinds[threshold->kind].parse(value_of(sections, finding->id, threshold->key));
        if (isnan(value) || value == threshold->default_value)
            continue;
        policy->changes[policy->change_count].threshold = threshold;
        policy->changes[policy->change_count].value = value;
        policy->change_count++;
        g_string_append_printf(differences, "%s %s %.0f\n", finding->id, threshold->key, value * 1e6);
    }
}

void jt_policy_init(struct jt_policy *policy, const struct jt_rate_book *rates, int64_t findings_after_ms,
                    const struct jt_strings *sections)
{
    *policy = (struct jt_policy){ rates, findings_after_ms, SHARED_VERSION };
    g_autoptr(GString) differences = g_string_new("");
    for (size_t i = 0; jt_findings[i]; i++) {
        const struct jt_finding *finding = jt_findings[i];
        policy->off[i] = !jt_finding_is_on(sections, finding->id);
        if (policy->off[i] && finding->rule)
            g_string_append_printf(differences, "%s off\n", finding->id);
        if (finding->version)
            g_string_append_printf(differences, "%s version %d\n", finding->id, finding->version);
        change_thresholds(policy, finding, sections, differences);
    }
    uint32_t seed = findings_after_ms == USUAL_FINDINGS_AFTER ? 0 : (uint32_t)findings_after_ms + 1;
    int64_t digest = (int64_t)crc32(seed, (const Bytef *)differences->str, (uInt)differences->len);
    /* The offset keeps a digest from ever equalling a later SHARED_VERSION. */
    if (digest)
        policy->findings_version += (INT64_C(1) << 20) + digest * 1009 % 2000000011;
}
