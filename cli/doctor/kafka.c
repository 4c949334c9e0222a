/* The doctor's checks of Kafka. They join no group, commit nothing, and never ask for a topic that may be missing,
 * since a broker could then create it. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "cli/doctor/check.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/net/kafka.h"

struct client {
    const struct jt_settings *settings;
    rd_kafka_t *kafka;
    struct jt_kafka_health health;
    const struct rd_kafka_metadata *metadata;
    int timeout_ms;
};

/* A compute node has only the collector's settings. */
static const struct jt_settings *kafka_settings(const struct jt_examination *exam)
{
    bool on_node = !exam->ingest->text[JT_SET_KAFKA_BROKERS] && !exam->collector->text[JT_SET_INGEST_URL];
    return on_node ? exam->collector : exam->ingest;
}

static void client_free(struct client *client)
{
    if (client->metadata)
        rd_kafka_metadata_destroy(client->metadata);
    if (client->kafka)
        rd_kafka_destroy(client->kafka);
}

/* Returns whether every broker has been tried in vain. Keeps the last cause. */
static bool all_are_down(struct client *client)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client->kafka);
    char *cause = client->health.last_cause;
    bool down = false;
    for (rd_kafka_event_t *event = rd_kafka_queue_poll(queue, 0); event; event = rd_kafka_queue_poll(queue, 0)) {
        bool summary = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
        if (rd_kafka_event_error(event) && (!summary || !*cause))
            snprintf(cause, sizeof client->health.last_cause, "%s", rd_kafka_event_error_string(event));
        down |= summary;
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
    return down;
}

/* With in_group it can read the offsets of ingest's group. */
static int open_client(struct client *client, const struct jt_examination *exam, bool in_group,
                       struct jt_error *err)
{
    const struct jt_settings *settings = kafka_settings(exam);
    const char *const defaults[] = { "enable.partition.eof", "true", NULL };
    const char *const fixed[] = { "enable.auto.commit", "false", in_group ? "group.id" : NULL,
                                  settings->text[JT_SET_KAFKA_GROUP], NULL };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    *client = (struct client){ settings, .timeout_ms = (int)exam->timeout_ms };
    client->kafka = jt_kafka_open(RD_KAFKA_CONSUMER, conf, settings, defaults, fixed, &client->health, err);
    if (!client->kafka)
        return -1;
    /* The first waits are short, so that a refusal is reported at once. */
    for (int wait_ms = 250; rd_kafka_metadata(client->kafka, true, NULL, &client->metadata, wait_ms);
         wait_ms = (int)jt_min(2 * (int64_t)wait_ms, client->timeout_ms))
        if (all_are_down(client)) {
            if (!jt_kafka_explain(err, settings->text[JT_SET_KAFKA_BROKERS], client->health.last_cause))
                jt_hint(err, "Check that Kafka runs there, kafka_brokers, and the section [kafka].");
            return -1;
        }
    return 0;
}

int jt_check_broker(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    const char *brokers = kafka_settings(exam)->text[JT_SET_KAFKA_BROKERS];
    jt_auto(client) client = { 0 };
    if (!brokers)
        return jt_check_unused(exam, items, "kafka_brokers is not set");
    if (open_client(&client, exam, false, err) == 0)
        jt_check_say(items, JT_CHECK_OK, NULL, "Kafka answers at %s; brokers: %d", brokers,
                     client.metadata->broker_cnt);
    else
        jt_check_say(items, JT_CHECK_FAILED, *err->hint ? err->hint : "Mend the section [kafka].", "%s", err->text);
    return 0;
}

static const enum jt_setting topic_settings[] = { JT_SET_KAFKA_TOPIC, JT_SET_JOBCOMP_TOPIC };

static const struct rd_kafka_metadata_topic *find_topic(const struct client *client, const char *name)
{
    for (int i = 0; i < client->metadata->topic_cnt; i++)
        if (jt_text_equal(client->metadata->topics[i].topic, name))
            return &client->metadata->topics[i];
    return NULL;
}

static void check_one_topic(const struct client *client, const char *name, json_t *items)
{
    const struct rd_kafka_metadata_topic *topic = find_topic(client, name);
    int replicas = MIN(client->metadata->broker_cnt, JT_TOPIC_REPLICAS);
    g_autofree char *create =
        jt_format("Allow this client to describe it; or run: kafka-topics.sh --bootstrap-server %s --create "
                  "--topic %s --partitions %d --replication-factor %d --config min.insync.replicas=%d",
                  client->settings->text[JT_SET_KAFKA_BROKERS], name, JT_TOPIC_PARTITIONS, replicas,
                  jt_kafka_least_in_sync(replicas));
    int leaderless = 0;
    for (int i = 0; topic && i < topic->partition_cnt; i++)
        leaderless += topic->partitions[i].leader < 0;
    if (!topic)
        jt_check_say(items, JT_CHECK_FAILED, create, "there is no topic %s, or it is hidden from this client",
                     name);
    else if (topic->err || leaderless)
        jt_check_say(items, JT_CHECK_FAILED, "Start the brokers that hold it. Records wait on the nodes meanwhile.",
                     "topic %s cannot be used: %s", name,
                     topic->err ? rd_kafka_err2str(topic->err) : "a partition has no leader");
}

int jt_check_topic(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    jt_auto(client) client = { 0 };
    if (open_client(&client, exam, false, err) < 0)
        return -1;
    for (size_t i = 0; i < JT_COUNT(topic_settings); i++)
        if (client.settings->text[topic_settings[i]])
            check_one_topic(&client, client.settings->text[topic_settings[i]], items);
    jt_check_say(items, JT_CHECK_OK, NULL, "topic %s is there, and each partition has a leader",
                 client.settings->text[JT_SET_KAFKA_TOPIC]);
    return 0;
}

/* The topic's min.insync.replicas, or -1. */
static int64_t read_least_in_sync(const struct client *client, const char *name, struct jt_error *err)
{
    rd_kafka_ConfigResource_t *topic = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->kafka);
    rd_kafka_DescribeConfigs(client->kafka, &topic, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, client->timeout_ms);
    rd_kafka_resp_err_t code = event ? rd_kafka_event_error(event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    int64_t least = JT_UNKNOWN;
    if (!code) {
        size_t count;
        const rd_kafka_ConfigResource_t *answer =
            *rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event), &count);
        code = rd_kafka_ConfigResource_error(answer);
        const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(answer, &count);
        for (size_t i = 0; i < count; i++)
            if (jt_text_equal(rd_kafka_ConfigEntry_name(entries[i]), "min.insync.replicas"))
                least = jt_parse_count(rd_kafka_ConfigEntry_value(entries[i]));
    }
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    rd_kafka_ConfigResource_destroy(topic);
    if (jt_known(least))
        return least;
    jt_fail(err, EIO, "cannot read min.insync.replicas of topic %s: %s", name, rd_kafka_err2str(code));
    return jt_hint(err, "Allow this client DescribeConfigs on the topic.");
}

static int check_replicas_of(const struct client *client, const struct rd_kafka_metadata_topic *topic,
                             json_t *items, struct jt_error *err)
{
    int wanted = MIN(client->metadata->broker_cnt, JT_TOPIC_REPLICAS), replicas = INT_MAX, in_sync = INT_MAX;
    for (int i = 0; i < topic->partition_cnt; i++) {
        replicas = MIN(replicas, topic->partitions[i].replica_cnt);
        in_sync = MIN(in_sync, topic->partitions[i].isr_cnt);
    }
    if (replicas < wanted)
        jt_check_say(items, JT_CHECK_FAILED, "Add replicas with kafka-reassign-partitions.sh.",
                     "topic %s has %d of %d replicas, so a broker's failure can lose records", topic->topic,
                     replicas, wanted);
    else if (in_sync < MIN(replicas, JT_TOPIC_REPLICAS))
        jt_check_say(items, JT_CHECK_FAILED, "Start the brokers that are down, and let them catch up.",
                     "topic %s has only %d of its %d replicas in sync", topic->topic, in_sync, replicas);
    int needed = jt_kafka_least_in_sync(replicas);
    int64_t least = needed > 1 ? read_least_in_sync(client, topic->topic, err) : needed;
    g_autofree char *alter = jt_format("Run: kafka-configs.sh --bootstrap-server %s --alter --topic %s "
                                       "--add-config min.insync.replicas=%d",
                                       client->settings->text[JT_SET_KAFKA_BROKERS], topic->topic, needed);
    if (least < 0)
        return -1;
    if (least < needed)
        jt_check_say(items, JT_CHECK_FAILED, alter,
                     "topic %s has min.insync.replicas=1, so it may confirm records that only one broker has",
                     topic->topic);
    return 0;
}

int jt_check_replicas(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    jt_auto(client) client = { 0 };
    if (open_client(&client, exam, false, err) < 0)
        return -1;
    for (size_t i = 0; i < JT_COUNT(topic_settings); i++) {
        const struct rd_kafka_metadata_topic *topic = find_topic(&client, client.settings->text[topic_settings[i]]);
        if (topic && check_replicas_of(&client, topic, items, err) < 0)
            return -1;
    }
    jt_check_say(items, JT_CHECK_OK, NULL, "%s",
                 client.metadata->broker_cnt > 1
                     ? "records outlive the loss of a broker"
                     : "there is only one broker, so its failure can lose records that ingest has not read");
    return 0;
}

struct backlog {
    int64_t waiting, expired, oldest_at;
};

static int fail_kafka(rd_kafka_resp_err_t code, const char *what, const rd_kafka_topic_partition_t *place,
                      struct jt_error *err)
{
    return jt_fail(err, EIO, "cannot read %s of topic %s, partition %" PRId32 ": %s", what, place->topic,
                   place->partition, rd_kafka_err2str(code));
}

/* When the message at that place was sent. */
static int read_time(struct client *client, const rd_kafka_topic_partition_list_t *place, int64_t *sent_at,
                     struct jt_error *err)
{
    rd_kafka_resp_err_t code = rd_kafka_assign(client->kafka, place);
    rd_kafka_message_t *message = code ? NULL : rd_kafka_consumer_poll(client->kafka, client->timeout_ms);
    if (!code)
        code = message ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (!code)
        *sent_at = rd_kafka_message_timestamp(message, NULL);
    if (!code && *sent_at < 0)
        code = RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
    if (message)
        rd_kafka_message_destroy(message);
    rd_kafka_assign(client->kafka, NULL);
    return code && code != RD_KAFKA_RESP_ERR__PARTITION_EOF ? fail_kafka(code, "a message", place->elems, err) : 0;
}

/* `member` is opened only when a partition has had messages, because the first question about any group makes a
 * new broker create its topic of offsets. */
static int add_partition(const struct jt_examination *exam, struct client *client, struct client *member,
                         rd_kafka_topic_partition_list_t *list, struct backlog *backlog, struct jt_error *err)
{
    rd_kafka_topic_partition_t *place = list->elems;
    int64_t low, high, sent_at = JT_UNKNOWN;
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(client->kafka, place->topic, place->partition, &low,
                                                                &high, client->timeout_ms);
    if (code || !high)
        return code ? fail_kafka(code, "the ends", place, err) : 0;
    if (!member->kafka && open_client(member, exam, true, err) < 0)
        return -1;
    code = rd_kafka_committed(member->kafka, list, client->timeout_ms);
    if (code || place->err)
        return fail_kafka(code ? code : place->err, "ingest's offset", place, err);
    if (place->offset >= 0 && place->offset < low)
        backlog->expired += low - place->offset;
    place->offset = jt_max(place->offset, low);
    if (place->offset >= high)
        return 0;
    backlog->waiting += high - place->offset;
    int result = read_time(member, list, &sent_at, err);
    backlog->oldest_at = jt_min(backlog->oldest_at, sent_at);
    return result;
}

static void judge_backlog(const struct jt_examination *exam, const struct backlog *backlog, json_t *items)
{
    const char *group = kafka_settings(exam)->text[JT_SET_KAFKA_GROUP];
    int64_t age = jt_known(backlog->oldest_at) ? jt_max(jt_now_ms() - backlog->oldest_at, 0) : JT_UNKNOWN;
    if (backlog->expired)
        jt_check_say(items, JT_CHECK_FAILED, "Start jobtally-ingest, and raise the topic's retention.ms.",
                     "messages that Kafka removed before group %s read them: %" PRId64, group, backlog->expired);
    if (!jt_known(age))
        jt_check_say(items, JT_CHECK_OK, NULL, "no message waits for group %s", group);
    else
        jt_check_say(items, age >= exam->lag_max_ms ? JT_CHECK_FAILED : JT_CHECK_OK,
                     age >= exam->lag_max_ms ? "Start jobtally-ingest. If it runs, read its log, or start another."
                                             : NULL,
                     "messages that wait for group %s: %" PRId64 ", the oldest for %s", group, backlog->waiting,
                     jt_format_duration(age).text);
}

int jt_check_lag(const struct jt_examination *exam, json_t *items, struct jt_error *err)
{
    jt_auto(client) client = { 0 };
    jt_auto(client) member = { 0 };
    if (open_client(&client, exam, false, err) < 0)
        return -1;
    struct backlog backlog = { .oldest_at = JT_UNKNOWN };
    for (size_t i = 0; i < JT_COUNT(topic_settings); i++) {
        const struct rd_kafka_metadata_topic *topic = find_topic(&client, client.settings->text[topic_settings[i]]);
        for (int p = 0; topic && p < topic->partition_cnt; p++) {
            rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
            rd_kafka_topic_partition_list_add(list, topic->topic, topic->partitions[p].id);
            int result = add_partition(exam, &client, &member, list, &backlog, err);
            rd_kafka_topic_partition_list_destroy(list);
            if (result < 0)
                return -1;
        }
    }
    judge_backlog(exam, &backlog, items);
    return 0;
}
