#include "lib/net/kafka.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

#define AUTO_CREATE "allow.auto.create.topics"
enum { CREATE_TIMEOUT_MS = 10000, SOUND_SCRAM_VERSION = 0x020601ff };

struct jt_settings jt_kafka_offline(const struct jt_settings *settings)
{
    struct jt_settings offline = *settings;
    if (offline.text[JT_SET_KAFKA_BROKERS])
        offline.text[JT_SET_KAFKA_BROKERS] = "";
    return offline;
}

bool jt_kafka_explain(struct jt_error *err, const char *brokers, const char *cause)
{
    jt_fail(err, ECONNREFUSED, "cannot use Kafka at %s: %s", brokers, cause);
    /* It repeats its nonce, and the broker calls that invalid credentials. */
    bool old_scram =
        strstr(cause, "invalid credentials with SASL mechanism SCRAM") && rd_kafka_version() < SOUND_SCRAM_VERSION;
    if (old_scram)
        jt_hint(err,
                "Kafka 4 refuses even the right password from the SCRAM of this host's librdkafka %s. Install "
                "2.6.1 or later, or use sasl.mechanism = PLAIN over TLS.",
                rd_kafka_version_str());
    return old_scram;
}

void jt_kafka_complain(struct jt_kafka_health *health, const char *cause)
{
    struct jt_error err;
    if (!jt_kafka_explain(&err, health->brokers, cause))
        jt_hint(&err, "Check kafka_brokers and kafka_topic, and that the broker runs. %s", health->consequence);
    jt_complain(&health->outage, &err);
}

void jt_kafka_works(struct jt_kafka_health *health)
{
    jt_complaint_over(&health->outage, "Kafka works again");
}

bool jt_kafka_is_dead(rd_kafka_t *kafka)
{
    char reason[256];
    if (!rd_kafka_fatal_error(kafka, reason, sizeof reason))
        return false;
    jt_log("restarting the Kafka client after a fatal error: %s", reason);
    return true;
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
    health->may_create_topics = true;
    for (size_t i = 0; i < settings->kafka.count; i += 3)
        if (jt_text_equal(settings->kafka.items[i], AUTO_CREATE))
            health->may_create_topics = !jt_text_equal(settings->kafka.items[i + 1], "false");
    /* The library's own log repeats, line after line, what on_error says once. A topic that the broker makes by
     * itself has, by default, one replica. */
    const char *const shared[] = { "bootstrap.servers", health->brokers, "log_level", "2",
                                   AUTO_CREATE,         "false",         NULL };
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

int jt_kafka_least_in_sync(int replicas)
{
    return replicas >= JT_TOPIC_REPLICAS ? 2 : 1;
}

static rd_kafka_resp_err_t create_with(rd_kafka_t *kafka, const char *name, int replicas)
{
    char in_sync[16];
    snprintf(in_sync, sizeof in_sync, "%d", jt_kafka_least_in_sync(replicas));
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, JT_TOPIC_PARTITIONS, replicas, NULL, 0);
    rd_kafka_NewTopic_set_config(topic, "min.insync.replicas", in_sync);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, CREATE_TIMEOUT_MS, NULL, 0);
    rd_kafka_AdminOptions_set_operation_timeout(options, CREATE_TIMEOUT_MS, NULL, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_CreateTopics(kafka, &topic, 1, options, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, -1);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    size_t count;
    if (!code)
        code = rd_kafka_topic_result_error(
            *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event), &count));
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_NewTopic_destroy(topic);
    return code;
}

bool jt_kafka_create_topic(rd_kafka_t *kafka, const char *name, struct jt_kafka_health *health)
{
    /* The controller is asked, and the brokers are not counted, since only it knows those that are down for now. */
    int replicas = JT_TOPIC_REPLICAS;
    rd_kafka_resp_err_t code =
        health->may_create_topics ? create_with(kafka, name, replicas) : RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
    while (code == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR && replicas > 1)
        code = create_with(kafka, name, --replicas);
    if (!code)
        jt_log("created the Kafka topic %s; replicas: %d", name, replicas);
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return true;
    struct jt_error err;
    jt_fail(&err, ENOENT, "there is no Kafka topic %s, and it could not be created: %s", name,
            health->may_create_topics ? rd_kafka_err2str(code) : AUTO_CREATE " is false");
    jt_hint(&err, "Create it as \"jobtally doctor\" says. %s", health->consequence);
    jt_complain(&health->outage, &err);
    return code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT;
}
