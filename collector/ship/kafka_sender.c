/* Sends to Kafka. A message is delivered only once every broker that should has it. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "collector/ship/sender.h"
#include "lib/base/memory.h"
#include "lib/net/kafka.h"

enum { TIMER_SLACK_NS = 10000000 };

struct producer {
    struct jt_kafka_health health; /* first: it is the handle's opaque pointer */
    rd_kafka_t *kafka;
    const struct jt_settings *settings;
    enum jt_delivery outcome;
};

static void conclude(struct producer *producer, rd_kafka_resp_err_t code)
{
    if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
        producer->outcome = JT_REFUSED;
    } else if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC) {
        producer->outcome = JT_FAILED;
        jt_kafka_create_topic(producer->kafka, producer->settings->text[JT_SET_KAFKA_TOPIC], &producer->health);
    } else if (code) {
        producer->outcome = JT_FAILED;
        jt_kafka_complain(&producer->health, rd_kafka_err2str(code));
    } else {
        producer->outcome = JT_DELIVERED;
        jt_kafka_works(&producer->health);
    }
}

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *producer)
{
    (void)kafka;
    conclude(producer, message->err);
}

static rd_kafka_t *open_handle(struct producer *producer, struct jt_error *err)
{
    /* clang-format off */
    const char *const defaults[] = {
        "message.timeout.ms", "60000",
        "reconnect.backoff.max.ms", "5000", /* the library adds jitter */
        "queue.buffering.max.ms", "0",      /* one message at a time: there is none to linger for */
        "topic.metadata.refresh.interval.ms", "1800000", /* a leader's move refreshes it at once */
        "topic.metadata.propagation.max.ms", "1000", /* after which a missing topic is reported, and created */
        "socket.keepalive.enable", "true",
        NULL,
    };
    const char *const fixed[] = {
        "acks", "all",
        "request.required.acks", "all",
        "delivery.report.only.error", "false",
        NULL,
    };
    /* clang-format on */
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    /* Up to 2.3, librdkafka rounds its waits down to milliseconds, and spins through the rest once a second: most
     * of its idle cost. Its threads inherit a slack that lets them sleep past the deadline instead. */
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    rd_kafka_t *kafka =
        jt_kafka_open(RD_KAFKA_PRODUCER, conf, producer->settings, defaults, fixed, &producer->health, err);
    prctl(PR_SET_TIMERSLACK, 0); /* back to the default */
    return kafka;
}

static void *open_producer(const struct jt_settings *settings, struct jt_error *err)
{
    struct producer *producer = jt_alloc(1, sizeof *producer);
    producer->settings = settings;
    producer->health.consequence = "Records wait in the spool meanwhile.";
    producer->kafka = open_handle(producer, err);
    if (producer->kafka)
        return producer;
    free(producer);
    return NULL;
}

/* If this fails, the old handle refuses the message, and the shipper's next try comes here again. */
static void replace_handle(struct producer *producer)
{
    struct jt_error err;
    rd_kafka_t *kafka = open_handle(producer, &err);
    if (!kafka) {
        jt_log_error(&err);
        return;
    }
    rd_kafka_destroy(producer->kafka);
    producer->kafka = kafka;
}

static void produce(void *state, const void *message, size_t size)
{
    struct producer *producer = state;
    const char *host = producer->settings->text[JT_SET_HOST];
    if (jt_kafka_is_dead(producer->kafka))
        replace_handle(producer);
    producer->outcome = JT_PENDING;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->kafka, RD_KAFKA_V_TOPIC(producer->settings->text[JT_SET_KAFKA_TOPIC]),
        RD_KAFKA_V_KEY(host, strlen(host)), RD_KAFKA_V_VALUE((void *)message, size), RD_KAFKA_V_END);
    if (code)
        conclude(producer, code);
}

static enum jt_delivery await_report(void *state, int wait_ms)
{
    struct producer *producer = state;
    if (producer->outcome == JT_PENDING)
        rd_kafka_poll(producer->kafka, wait_ms);
    return producer->outcome;
}

static void close_producer(void *state)
{
    struct producer *producer = state;
    rd_kafka_destroy(producer->kafka);
    free(producer);
}

const struct jt_sender jt_kafka_sender = { JT_SET_KAFKA_BROKERS, open_producer, produce, await_report,
                                           close_producer };
