#include "lib/program/finding_settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define LINK_MAX_LENGTH 500

const char *const jt_finding_ids[JT_FINDING_COUNT] = {
    [JT_FINDING_IDLE_GPU] = "idle_gpu",
    [JT_FINDING_LOW_GPU] = "low_gpu",
    [JT_FINDING_GPU_IDLE_TAIL] = "gpu_idle_tail",
    [JT_FINDING_CPU_JOB_ON_APU] = "cpu_job_on_apu",
    [JT_FINDING_IDLE_NODE] = "idle_node",
    [JT_FINDING_IMBALANCE] = "imbalance",
    [JT_FINDING_SERIAL_JOB] = "serial_job",
    [JT_FINDING_LOW_CPU] = "low_cpu",
    [JT_FINDING_OVERSUBSCRIBED] = "oversubscribed",
    [JT_FINDING_MEMORY_OVERREQUEST] = "memory_overrequest",
    [JT_FINDING_MEMORY_NEAR_LIMIT] = "memory_near_limit",
    [JT_FINDING_MEMORY_GROWTH] = "memory_growth",
    [JT_FINDING_OUT_OF_MEMORY] = "out_of_memory",
    [JT_FINDING_TIMEOUT] = "timeout",
    [JT_FINDING_TIME_OVERREQUEST] = "time_overrequest",
    [JT_FINDING_IO_BOUND] = "io_bound",
    [JT_FINDING_METADATA_HEAVY] = "metadata_heavy",
    [JT_FINDING_STALLED] = "stalled",
    [JT_FINDING_THROTTLED] = "throttled",
};

enum kind { RATIO, NUMBER, DURATION, SIZE }; /* the first two are kept in millionths */
#define PERCENT (JT_MILLION / 100)

static const struct threshold {
    enum jt_finding finding;
    enum kind kind;
    const char *key;
    int64_t default_value;
} thresholds[JT_THRESHOLD_COUNT] = {
    [JT_IDLE_GPU_BELOW] = { JT_FINDING_IDLE_GPU, RATIO, "below", PERCENT / 10 },
    [JT_IDLE_GPU_FOR] = { JT_FINDING_IDLE_GPU, DURATION, "for", 10 * JT_MINUTE },
    [JT_LOW_GPU_BELOW] = { JT_FINDING_LOW_GPU, RATIO, "below", 25 * PERCENT },
    [JT_LOW_GPU_CRITICAL] = { JT_FINDING_LOW_GPU, RATIO, "critical_below", 10 * PERCENT },
    [JT_GPU_IDLE_TAIL_ABOVE] = { JT_FINDING_GPU_IDLE_TAIL, RATIO, "above", 25 * PERCENT },
    [JT_IDLE_NODE_BELOW] = { JT_FINDING_IDLE_NODE, NUMBER, "below_cores", 2 * PERCENT },
    [JT_IMBALANCE_BELOW] = { JT_FINDING_IMBALANCE, RATIO, "below", 70 * PERCENT },
    [JT_SERIAL_JOB_CORES] = { JT_FINDING_SERIAL_JOB, NUMBER, "least_cores", 2 * JT_MILLION },
    [JT_LOW_CPU_BELOW] = { JT_FINDING_LOW_CPU, RATIO, "below", 65 * PERCENT },
    [JT_LOW_CPU_CRITICAL] = { JT_FINDING_LOW_CPU, RATIO, "critical_below", 30 * PERCENT },
    [JT_OVERSUBSCRIBED_ABOVE] = { JT_FINDING_OVERSUBSCRIBED, NUMBER, "threads_per_cpu", 150 * PERCENT },
    [JT_MEMORY_OVERREQUEST_BELOW] = { JT_FINDING_MEMORY_OVERREQUEST, RATIO, "below", 50 * PERCENT },
    [JT_MEMORY_OVERREQUEST_SPARE] = { JT_FINDING_MEMORY_OVERREQUEST, SIZE, "spare", JT_GIB },
    [JT_MEMORY_NEAR_LIMIT_ABOVE] = { JT_FINDING_MEMORY_NEAR_LIMIT, RATIO, "above", 90 * PERCENT },
    [JT_MEMORY_GROWTH_ABOVE] = { JT_FINDING_MEMORY_GROWTH, RATIO, "above", 10 * PERCENT },
    [JT_TIME_OVERREQUEST_BELOW] = { JT_FINDING_TIME_OVERREQUEST, RATIO, "below", 20 * PERCENT },
    [JT_TIME_OVERREQUEST_SPARE] = { JT_FINDING_TIME_OVERREQUEST, DURATION, "spare", JT_HOUR },
    [JT_IO_BOUND_ABOVE] = { JT_FINDING_IO_BOUND, RATIO, "above", 30 * PERCENT },
    [JT_METADATA_HEAVY_ABOVE] = { JT_FINDING_METADATA_HEAVY, NUMBER, "per_second", 1000 * JT_MILLION },
    [JT_STALLED_FOR] = { JT_FINDING_STALLED, DURATION, "for", 10 * JT_MINUTE },
    [JT_STALLED_ABOVE] = { JT_FINDING_STALLED, RATIO, "above", 20 * PERCENT },
    [JT_THROTTLED_ABOVE] = { JT_FINDING_THROTTLED, RATIO, "above", 25 * PERCENT },
};

enum jt_finding jt_finding_by_id(const char *id, struct jt_error *err)
{
    struct jt_nearest nearest = { .typed = id };
    for (enum jt_finding i = 0; i < JT_FINDING_COUNT; i++)
        if (strcmp(id, jt_finding_ids[i]) == 0)
            return i;
    for (enum jt_finding i = 0; i < JT_FINDING_COUNT; i++)
        jt_nearest_offer(&nearest, jt_finding_ids[i]);
    jt_fail(err, EINVAL, "there is no finding \"%.60s\"", id);
    if (nearest.best)
        jt_hint(err, "Did you mean \"%s\"?", nearest.best);
    else
        jt_hint(err, "Use an id such as idle_gpu, low_cpu or out_of_memory. They are listed in docs/findings.md.");
    return JT_FINDING_COUNT;
}

static int64_t parse_ratio(const char *text)
{
    bool percent = jt_text_ends_with(text, "%");
    size_t length = strlen(text) - percent;
    while (length && text[length - 1] == ' ')
        length--;
    char *digits = jt_format("%.*s", (int)length, text);
    int64_t ratio = jt_scale(jt_parse_millionths(digits), 1, percent ? 100 : 1);
    free(digits);
    return ratio > JT_MILLION ? JT_UNKNOWN : ratio;
}

static int set_threshold(struct jt_finding_settings *settings, enum jt_threshold which, const char *value,
                         struct jt_error *err)
{
    static const char *const wanted[][2] = {
        [RATIO] = { "share", "from 0 to 100%, such as \"40%\" or \"0.4\"" },
        [NUMBER] = { "number", "such as \"2\" or \"1.5\"" },
        [DURATION] = { "duration", "followed by s, m or h, such as \"30m\"" },
        [SIZE] = { "size", "followed by K, M or G, such as \"4G\"" },
    };
    const struct threshold *threshold = &thresholds[which];
    int64_t number = !*value                       ? threshold->default_value
                     : threshold->kind == RATIO    ? parse_ratio(value)
                     : threshold->kind == NUMBER   ? jt_parse_millionths(value)
                     : threshold->kind == DURATION ? jt_parse_duration(value)
                                                   : jt_parse_size(value, 1);
    if (!jt_known(number)) {
        jt_fail(err, EINVAL, "%s = \"%s\" is not a %s", threshold->key, value, wanted[threshold->kind][0]);
        return jt_hint(err, "Use a number %s.", wanted[threshold->kind][1]);
    }
    settings->value[which] = number;
    settings->changed[which] = number != threshold->default_value;
    return 0;
}

/* It becomes a link on pages, and is printed on terminals. */
static int set_link(char **link, const char *value, struct jt_error *err)
{
    const char *rest = jt_text_after(value, "https://");
    rest = rest ? rest : jt_text_after(value, "http://");
    bool good = rest && *rest && strlen(value) <= LINK_MAX_LENGTH;
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        good &= *c > ' ' && *c < 0x7f && !strchr("\"<>\\", *c);
    if (*value && !good) {
        jt_fail(err, EINVAL, "link = \"%.100s\" is not a web address", value);
        return jt_hint(err, "Start it with https://, and percent-encode spaces, quotes and what is not ASCII.");
    }
    free(*link);
    *link = *value ? jt_strdup(value) : NULL;
    return 0;
}

static int set_enabled(bool *off, const char *value, struct jt_error *err)
{
    static const char *const words[] = { "yes", "no", "true", "false", "on", "off", "" };
    for (size_t i = 0; i < JT_COUNT(words); i++)
        if (strcasecmp(value, words[i]) == 0) {
            *off = i % 2;
            return 0;
        }
    jt_fail(err, EINVAL, "enabled = \"%s\" is neither yes nor no", value);
    return jt_hint(err, "To switch the finding off, write: enabled = no");
}

int jt_finding_settings_set(struct jt_finding_settings *settings, enum jt_finding finding, const char *key,
                            const char *value, struct jt_error *err)
{
    if (strcmp(key, "enabled") == 0)
        return set_enabled(&settings->off[finding], value, err);
    if (strcmp(key, "link") == 0)
        return set_link(&settings->link[finding], value, err);
    for (enum jt_threshold i = 0; i < JT_THRESHOLD_COUNT; i++)
        if (thresholds[i].finding == finding && strcmp(key, thresholds[i].key) == 0)
            return set_threshold(settings, i, value, err);
    struct jt_buffer keys = { 0 };
    jt_buffer_puts(&keys, "enabled, link");
    for (enum jt_threshold i = 0; i < JT_THRESHOLD_COUNT; i++)
        if (thresholds[i].finding == finding)
            jt_buffer_printf(&keys, ", %s", thresholds[i].key);
    jt_fail(err, EINVAL, "[finding %s] has no setting \"%s\"", jt_finding_ids[finding], key);
    jt_hint(err, "Use one of: %s.", keys.data);
    jt_buffer_free(&keys);
    return -1;
}

double jt_threshold(const struct jt_finding_settings *settings, enum jt_threshold which)
{
    double value = (double)(settings->changed[which] ? settings->value[which] : thresholds[which].default_value);
    return thresholds[which].kind <= NUMBER ? value / (double)JT_MILLION : value;
}

uint32_t jt_finding_settings_digest(const struct jt_finding_settings *settings, uint32_t crc)
{
    struct jt_buffer text = { 0 };
    for (enum jt_finding i = 0; i < JT_FINDING_COUNT; i++)
        if (settings->off[i] || settings->link[i])
            jt_buffer_printf(&text, "%s %s\n", jt_finding_ids[i], settings->off[i] ? "off" : settings->link[i]);
    for (enum jt_threshold i = 0; i < JT_THRESHOLD_COUNT; i++)
        if (settings->changed[i])
            jt_buffer_printf(&text, "%d %" PRId64 "\n", (int)i, settings->value[i]);
    if (text.size)
        crc = (uint32_t)crc32(crc, (const Bytef *)text.data, (uInt)text.size);
    jt_buffer_free(&text);
    return crc;
}

void jt_finding_settings_free(struct jt_finding_settings *settings)
{
    for (enum jt_finding i = 0; i < JT_FINDING_COUNT; i++)
        free(settings->link[i]);
    *settings = (struct jt_finding_settings){ 0 };
}
