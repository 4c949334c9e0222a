/* Takes records, and Slurm's job completion messages, from Kafka. An offset is committed only after the database
 * has committed what lies before it, so a crash repeats records and never skips one. */
#include <errno.h>
#include <inttypes.h>

#include "ingest/import/import.h"
#include "ingest/sources/kafka_positions.h"
#include "ingest/sources/source.h"
#include "ingest/store/batch.h"
#include "lib/net/kafka.h"

/* With once: long enough for the group to drop a consumer that was killed. */
#define ONCE_TIMEOUT (30 * JT_SECOND)

/* A message is at most 512 KiB as a collector sends it, but compressed it can be far larger than a broker allows.
 * Tiny ones cost more than their bytes, so a batch is full by their number too. */
enum { MESSAGE_MAX = 4 << 20, PENDING_MAX = 10000 };
enum { COMPLETION_MAX = 6 << 20, COMPLETION_VALUES_MAX = 10000, COMPLETIONS_FULL = 2 << 20 };

struct consumer {
    rd_kafka_t *kafka;
    struct jt_kafka_health health;
    const char *topic, *jobcomp_topic, *cluster, *encoding;
    struct jt_batch batch;
    struct jt_buffer completions; /* messages of jobcomp/kafka, one to a line */
    struct jt_positions *positions;
    int pending; /* messages that are not yet stored */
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
    jt_positions_free(consumer->positions);
    jt_batch_free(&consumer->batch);
    jt_buffer_free(&consumer->completions);
    free(consumer);
}

static int subscribe(struct consumer *consumer, struct jt_error *err)
{
    consumer->positions = jt_positions_new(consumer->kafka, &consumer->health);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, consumer->topic, RD_KAFKA_PARTITION_UA);
    if (consumer->jobcomp_topic)
        rd_kafka_topic_partition_list_add(topics, consumer->jobcomp_topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(consumer->kafka);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->kafka, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return code ? jt_fail(err, EINVAL, "cannot subscribe to %s: %s", consumer->topic, rd_kafka_err2str(code)) : 0;
}

static void *open_consumer(const struct jt_settings *settings, bool once, struct jt_error *err)
{
    /* clang-format off */
    const char *const defaults[] = {
        "allow.auto.create.topics", "true",
        "session.timeout.ms", "15000",
        "fetch.wait.max.ms", "200",
        "fetch.min.bytes", "65536", /* or each message would cost a request */
        "queued.max.messages.kbytes", "16384", /* fetching pauses beyond this, but each broker may add one reply */
        "fetch.max.bytes", "4194304",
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
        .encoding = settings->text[JT_SET_ENCODING],
        .once = once,
        .heard_at = jt_monotonic_ms(),
    };
    consumer->kafka =
        jt_kafka_open(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings, defaults, fixed, &consumer->health, err);
    if (consumer->kafka && subscribe(consumer, err) == 0)
        return consumer;
    close_consumer(consumer);
    return NULL;
}

static bool is_full(const struct consumer *consumer)
{
    return jt_batch_is_full(&consumer->batch) || consumer->completions.size >= COMPLETIONS_FULL ||
           consumer->pending >= PENDING_MAX;
}

/* Each message is checked on its own, so that one that is cut short cannot swallow the next. */
static int add_completion(struct consumer *consumer, const rd_kafka_message_t *message, struct jt_error *err)
{
    if (jt_json_within_limits(message->payload, message->len, COMPLETION_VALUES_MAX, err) < 0)
        return -1;
    jt_auto(jt_buffer) text = { 0 };
    jt_decode(consumer->encoding, message->payload, message->len, &text);
    g_autofree char *valid = jt_text_utf8(text.data);
    json_auto_t *json = json_loads(valid, JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_number(json_object_get(json, "jobid")))
        return jt_fail(err, EINVAL, "not a JSON record of jobcomp/kafka");
    jt_buffer_printf(&consumer->completions, "%s\n", g_strdelimit(text.data, "\r\n", ' '));
    return 0;
}

/* A completion may hold a job's script, so of a bad one only the place and a hash are set aside. */
static void add(struct consumer *consumer, const rd_kafka_message_t *message)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    g_autofree char *place = jt_format("Kafka topic %s, partition %" PRId32 ", offset %" PRId64, topic,
                                       message->partition, message->offset);
    bool completion = jt_text_equal(topic, consumer->jobcomp_topic);
    size_t limit = completion ? COMPLETION_MAX : MESSAGE_MAX;
    struct jt_error problem;
    int result = 0;
    if (message->len > limit)
        result = jt_fail(&problem, EINVAL, "the message is larger than the limit of %zu MiB", limit >> 20);
    else if (completion)
        result = add_completion(consumer, message, &problem);
    else
        jt_batch_add_records(&consumer->batch, message->payload, message->len,
                             &(struct jt_channel){ .place = place, .cluster = true });
    if (result < 0)
        jt_withhold(&consumer->batch, message->payload, message->len, place, problem.text);
    consumer->pending++;
}

/* Returns 0 if there is no use in polling on for now. */
static int take(struct consumer *consumer, const rd_kafka_message_t *message, struct jt_db *db,
                struct jt_error *err)
{
    if (message->err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED) {
        jt_log("left the Kafka group while waiting for the database; joining it again");
        return 1;
    }
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        jt_kafka_complain(&consumer->health, rd_kafka_message_errstr(message));
        return 1;
    }
    int admission = jt_positions_admit(consumer->positions, db, message, err);
    if (admission != JT_ADMITTED)
        return admission < 0 ? -1 : 0;
    jt_kafka_works(&consumer->health);
    consumer->heard_at = jt_monotonic_ms();
    if (!message->err)
        add(consumer, message);
    return 1;
}

/* On failure they are kept for another try. */
static int store_completions(struct consumer *consumer, struct jt_db *db, struct jt_progress *progress,
                             struct jt_error *err)
{
    struct jt_buffer *lines = &consumer->completions;
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(jt_input) input = jt_input_open_bytes(consumer->jobcomp_topic, lines->data, lines->size, err);
    struct jt_import_options how = { db, .zone = utc, .cluster = consumer->cluster,
                                     .reader = &jt_jobcomp_json_reader };
    struct jt_import_counts counts = { 0 };
    if (!input || jt_import_input(input, &how, &counts, err) < 0)
        return -1;
    progress->set_aside += (int)counts.set_aside;
    jt_buffer_free(lines);
    return 0;
}

static int store(struct consumer *consumer, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    int set_aside = jt_batch_store(&consumer->batch, db, err);
    if (set_aside < 0)
        return -1;
    progress->set_aside += set_aside;
    if (consumer->completions.size && store_completions(consumer, db, progress, err) < 0)
        return -1;
    consumer->pending = 0;
    return jt_positions_commit(consumer->positions, db, err);
}

static int step(void *state, struct jt_db *db, struct jt_progress *progress, struct jt_error *err)
{
    struct consumer *consumer = state;
    int taken = 1;
    for (int wait_ms = consumer->once ? 100 : 0; taken > 0 && !is_full(consumer); wait_ms = 0) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer->kafka, wait_ms);
        if (!message)
            break;
        taken = take(consumer, message, db, err);
        rd_kafka_message_destroy(message);
    }
    progress->more |= is_full(consumer);
    progress->behind |= is_full(consumer);
    progress->troubled |= jt_positions_missed_any(consumer->positions);
    if (taken < 0 || store(consumer, db, progress, err) < 0)
        return -1;
    if (consumer->once && !jt_positions_at_end(consumer->positions)) {
        int64_t timeout = consumer->health.outage.pause_ms ? 5 * JT_SECOND : ONCE_TIMEOUT;
        bool given_up = jt_monotonic_ms() - consumer->heard_at > timeout;
        if (given_up)
            jt_kafka_complain(&consumer->health, "no partition of the topic could be read to its end");
        progress->more |= !given_up;
        progress->troubled |= given_up;
    }
    return 0;
}

const struct jt_source jt_kafka_source = { JT_SET_KAFKA_BROKERS, open_consumer, step, close_consumer };
