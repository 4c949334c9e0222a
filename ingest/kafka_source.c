/* Takes records, and Slurm's job completion messages, from Kafka. An offset is committed only after the database
 * has committed what lies before it, so a crash repeats records and never skips one. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/buffer.h"
#include "common/kafka.h"
#include "common/memory.h"
#include "common/times.h"
#include "ingest/batch.h"
#include "ingest/import/import.h"
#include "ingest/import/reader.h"
#include "ingest/source.h"

/* With once: long enough for the group to drop a consumer that was killed. */
#define ONCE_PATIENCE (30 * JT_SECOND)

#define COMPLETIONS_MAX (2 << 20)

struct consumer {
    rd_kafka_t *kafka;
    struct jt_kafka_health health;
    const char *topic, *jobcomp_topic, *cluster;
    struct jt_batch batch;
    struct jt_buffer completions;              /* jobcomp messages, one a line */
    rd_kafka_topic_partition_list_t *offsets;  /* to commit once the batch is stored */
    rd_kafka_topic_partition_list_t *finished; /* partitions that have been read to their end */
    bool once;
    int64_t heard_at;
};

static void close_consumer(void *state)
{
    struct consumer *consumer = state;
    if (consumer->kafka) {
        rd_kafka_consumer_close(consumer->kafka);
        rd_kafka_destroy(consumer->kafka);
    }
    rd_kafka_topic_partition_list_destroy(consumer->offsets);
    rd_kafka_topic_partition_list_destroy(consumer->finished);
    jt_batch_free(&consumer->batch);
    jt_buffer_free(&consumer->completions);
    free(consumer);
}

static void *open_consumer(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    /* clang-format off */
    const char *const defaults[] = {
        "allow.auto.create.topics", "true",
        "session.timeout.ms", "15000",
        "fetch.wait.max.ms", "200",
        "queued.max.messages.kbytes", "16384",
        "topic.metadata.refresh.interval.ms", "30000",
        NULL,
    };
    const char *const fixed[] = {
        "group.id", settings->text[JT_SET_KAFKA_GROUP],
        "enable.auto.commit", "false",
        "auto.offset.reset", "earliest",
        "enable.partition.eof", "true",
        NULL,
    };
    /* clang-format on */
    struct consumer *consumer = jt_alloc(1, sizeof *consumer);
    *consumer = (struct consumer){
        .health.consequence = "Records wait on the nodes and in Kafka meanwhile.",
        .topic = settings->text[JT_SET_KAFKA_TOPIC],
        .jobcomp_topic = settings->text[JT_SET_JOBCOMP_TOPIC],
        .cluster = settings->text[JT_SET_CLUSTER],
        .offsets = rd_kafka_topic_partition_list_new(1),
        .finished = rd_kafka_topic_partition_list_new(1),
        .once = once,
        .heard_at = jt_monotonic_ms(),
    };
    consumer->kafka =
        jt_kafka_open(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings, defaults, fixed, &consumer->health, err);
    if (consumer->kafka) {
        rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(topics, consumer->topic, RD_KAFKA_PARTITION_UA);
        if (consumer->jobcomp_topic)
            rd_kafka_topic_partition_list_add(topics, consumer->jobcomp_topic, RD_KAFKA_PARTITION_UA);
        rd_kafka_poll_set_consumer(consumer->kafka);
        rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->kafka, topics);
        rd_kafka_topic_partition_list_destroy(topics);
        if (!code)
            return consumer;
        jt_fail(err, EINVAL, "cannot subscribe to %s: %s", consumer->topic, rd_kafka_err2str(code));
    }
    close_consumer(consumer);
    return NULL;
}

static rd_kafka_topic_partition_t *entry(rd_kafka_topic_partition_list_t *list, const char *topic,
                                         int32_t partition)
{
    rd_kafka_topic_partition_t *found = rd_kafka_topic_partition_list_find(list, topic, partition);
    return found ? found : rd_kafka_topic_partition_list_add(list, topic, partition);
}

/* Each is checked on its own, so that one that is cut short cannot swallow the next. It may hold a job's script, so
 * of a bad one only the place is kept. */
static void take_completion(struct consumer *consumer, const rd_kafka_message_t *message, const char *place)
{
    char *raw = jt_format("%.*s", (int)message->len, message->len ? (char *)message->payload : ""),
         *text = jt_text_utf8(raw);
    json_t *json = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_number(json_object_get(json, "jobid")))
        jt_buffer_printf(&consumer->completions, "%s\n", text);
    else
        jt_batch_set_aside(&consumer->batch, place, strlen(place), &(struct jt_channel){ .place = place },
                           "not a JSON record of jobcomp/kafka");
    json_decref(json);
    free(text);
    free(raw);
}

static int store_completions(struct consumer *consumer, struct jt_db *db, struct jt_progress *progress,
                             struct jt_error *err)
{
    struct jt_buffer *text = &consumer->completions;
    if (!text->size)
        return 0;
    struct jt_import_options how = {
        .db = db, .zone = g_time_zone_new_utc(), .cluster = consumer->cluster, .reader = &jt_jobcomp_json_reader
    };
    struct jt_import_counts counts = { 0 };
    int result = jt_import_input(jt_input_open_bytes(consumer->jobcomp_topic, text->data, text->size, err), &how,
                                 &counts, err);
    g_time_zone_unref(how.zone);
    progress->set_aside += (int)counts.set_aside;
    if (result == 0)
        jt_buffer_free(text);
    return result;
}

static bool is_full(const struct consumer *consumer)
{
    return jt_batch_is_full(&consumer->batch) || consumer->completions.size >= COMPLETIONS_MAX;
}

static void take(struct consumer *consumer, const rd_kafka_message_t *message)
{
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        jt_kafka_complain(&consumer->health, rd_kafka_message_errstr(message));
        return;
    }
    jt_kafka_works(&consumer->health);
    consumer->heard_at = jt_monotonic_ms();
    const char *topic = rd_kafka_topic_name(message->rkt);
    if (message->err) {
        entry(consumer->finished, topic, message->partition);
        return;
    }
    char *place = jt_format("Kafka topic %s, partition %" PRId32 ", offset %" PRId64, topic, message->partition,
                            message->offset);
    if (jt_text_equal(topic, consumer->jobcomp_topic))
        take_completion(consumer, message, place);
    else
        jt_batch_add_records(&consumer->batch, message->payload, message->len,
                             &(struct jt_channel){ .place = place, .cluster = true });
    entry(consumer->offsets, topic, message->partition)->offset = message->offset + 1;
    free(place);
}

static bool at_end(struct consumer *consumer)
{
    rd_kafka_topic_partition_list_t *assigned = NULL;
    if (rd_kafka_assignment(consumer->kafka, &assigned))
        return false;
    bool all = assigned->cnt > 0;
    for (int i = 0; i < assigned->cnt; i++)
        all &= rd_kafka_topic_partition_list_find(consumer->finished, assigned->elems[i].topic,
                                                  assigned->elems[i].partition) != NULL;
    rd_kafka_topic_partition_list_destroy(assigned);
    return all;
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct consumer *consumer = state;
    for (int wait_ms = consumer->once ? 100 : 0; !is_full(consumer); wait_ms = 0) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer->kafka, wait_ms);
        if (!message)
            break;
        take(consumer, message);
        rd_kafka_message_destroy(message);
    }
    progress->more |= is_full(consumer);
    int set_aside = jt_batch_store(&consumer->batch, db, err);
    if (set_aside < 0)
        return -1;
    progress->set_aside += set_aside;
    if (store_completions(consumer, db, progress, err) < 0)
        return -1;
    if (consumer->offsets->cnt) {
        /* If this fails, the records come again, which changes nothing. */
        rd_kafka_commit(consumer->kafka, consumer->offsets, true);
        rd_kafka_topic_partition_list_destroy(consumer->offsets);
        consumer->offsets = rd_kafka_topic_partition_list_new(1);
    }
    if (consumer->once && !at_end(consumer)) {
        int64_t patience = consumer->health.outage.pause_ms ? 5 * JT_SECOND : ONCE_PATIENCE;
        bool given_up = jt_monotonic_ms() - consumer->heard_at > patience;
        if (given_up)
            jt_kafka_complain(&consumer->health, "no partition of the topic could be read to its end");
        progress->more |= !given_up;
        progress->troubled |= given_up;
    }
    return 0;
}

const struct jt_source jt_kafka_source = { JT_SET_KAFKA_BROKERS, open_consumer, step, close_consumer };
