#include "lib/net/kafka.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct jt_settings jt_kafka_offline(const struct jt_settings *settings)
{
    struct jt_settings offline = *settings;
    if (offline.text[JT_SET_KAFKA_BROKERS])
        offline.text[JT_SET_KAFKA_BROKERS] = "";
    return offline;
}

void jt_kafka_complain(struct jt_kafka_health *health, const char *cause)
{
    struct jt_error err;
    jt_fail(&err, EIO, "cannot use Kafka at %s: %s", health->brokers, cause);
    jt_hint(&err, "Check kafka_brokers and kafka_topic, and that the broker runs. %s", health->consequence);
    jt_complain(&health->outage, &err);
}

void jt_kafka_works(struct jt_kafka_health *health)
{
    jt_complaint_over(&health->outage, "Kafka works again");
}

static void on_error(rd_kafka_t *kafka, int code, const char *reason, void *opaque)
{
    (void)kafka;
    struct jt_kafka_health *health = opaque;
    /* One lost connection is routine. Remember why, in case it turns out to be the last. */
    if (code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__RESOLVE)
        snprintf(health->last_cause, sizeof health->last_cause, "%s", reason);
    else if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && health->last_cause[0])
        jt_kafka_complain(health, health->last_cause);
    else
        jt_kafka_complain(health, reason);
}

static int set(rd_kafka_conf_t *conf, const char *key, const char *value, struct jt_error *err)
{
    char reason[256];
    if (rd_kafka_conf_set(conf, key, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return jt_fail(err, EINVAL, "%s", reason);
    return 0;
}

static int set_all(rd_kafka_conf_t *conf, const char *const *properties, struct jt_error *err)
{
    for (; *properties; properties += 2)
        if (set(conf, properties[0], properties[1], err) < 0)
            return -1;
    return 0;
}

static int set_section(rd_kafka_conf_t *conf, const struct jt_strings *section, const char *const *fixed,
                       struct jt_error *err)
{
    for (size_t i = 0; i < section->count; i += 3) {
        const char *key = section->items[i], *value = section->items[i + 1], *place = section->items[i + 2];
        for (const char *const *own = fixed; *own; own += 2)
            if (strcmp(key, own[0]) == 0 && strcmp(value, own[1]) != 0) {
                jt_fail(err, EINVAL, "%s: [kafka] %s must be \"%s\"", place, key, own[1]);
                return jt_hint(err, "Remove the line: jobtally sets this itself, so that no record is lost.");
            }
        if (set(conf, key, value, err) < 0) {
            jt_wrap(err, "%s: [kafka] %s", place, key);
            return jt_hint(err, "The section takes the properties in librdkafka's CONFIGURATION.md.");
        }
    }
    return 0;
}

rd_kafka_t *jt_kafka_open(rd_kafka_type_t type, rd_kafka_conf_t *conf, const struct jt_settings *settings,
                          const char *const *defaults, const char *const *fixed, struct jt_kafka_health *health,
                          struct jt_error *err)
{
    health->brokers = settings->text[JT_SET_KAFKA_BROKERS];
    /* The library's own log repeats, line after line, what on_error says once. */
    const char *const shared[] = { "bootstrap.servers", health->brokers, "log_level", "2", NULL };
    rd_kafka_conf_set_opaque(conf, health);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_t *kafka = NULL;
    char reason[256];
    if (set_all(conf, shared, err) == 0 && set_all(conf, defaults, err) == 0 &&
        set_section(conf, &settings->kafka, fixed, err) == 0 && set_all(conf, fixed, err) == 0) {
        kafka = rd_kafka_new(type, conf, reason, sizeof reason);
        if (!kafka)
            jt_fail(err, EINVAL, "cannot set up Kafka: %s", reason);
    }
    if (!kafka)
        rd_kafka_conf_destroy(conf);
    return kafka;
}
