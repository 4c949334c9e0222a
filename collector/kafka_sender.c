#include "collector/kafka_sender.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/identity.h"
#include "common/kafka.h"
#include "common/memory.h"
#include "common/record.h"
#include "common/spool.h"
#include "common/times.h"

/* Files go in rounds, each ended before the next begins. That bounds memory after a long outage. */
enum { ROUND_FILES = 64, ROUND_BYTES = 1 << 20 };
#define RETRY_PAUSE (5 * JT_SECOND)

struct jt_kafka_sender {
    rd_kafka_t *kafka;
    struct jt_kafka_health health;
    const struct jt_settings *settings;
    int spool_fd;
    struct parcel {
        char *name;
        bool failed;
    } parcels[ROUND_FILES];
    size_t parcel_count, unanswered;
    int64_t retry_at; /* monotonic */
    struct jt_complaint spool_trouble;
};

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *health)
{
    (void)kafka;
    struct jt_kafka_sender *sender = (void *)((char *)health - offsetof(struct jt_kafka_sender, health));
    sender->unanswered--;
    ((struct parcel *)message->_private)->failed |= message->err != RD_KAFKA_RESP_ERR_NO_ERROR;
    if (message->err)
        jt_kafka_complain(health, rd_kafka_err2str(message->err));
    else
        jt_kafka_works(health);
}

struct jt_kafka_sender *jt_kafka_sender_open(const struct jt_settings *settings, int spool_fd, struct jt_error *err)
{
    const char *const defaults[] = { "message.timeout.ms", "60000", "reconnect.backoff.max.ms", "5000", NULL };
    const char *const fixed[] = { "acks",  "all", "request.required.acks", "all", "delivery.report.only.error",
                                  "false", NULL };
    struct jt_kafka_sender *sender = jt_alloc(1, sizeof *sender);
    sender->settings = settings;
    sender->spool_fd = spool_fd;
    sender->health.consequence = "Records wait in the spool meanwhile.";
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    sender->kafka = jt_kafka_open(RD_KAFKA_PRODUCER, conf, settings, defaults, fixed, &sender->health, err);
    if (sender->kafka)
        return sender;
    free(sender);
    return NULL;
}

/* As many whole records as fit one message. Damaged bytes travel too, for ingest to set aside. */
static size_t message_size(const char *bytes, size_t size)
{
    size_t used = 0;
    struct jt_record record;
    struct jt_error damaged;
    while (size > JT_RECORD_MAX && used < size) {
        jt_record_read(bytes + used, size - used, &record, &damaged);
        if (used + record.size > JT_RECORD_MAX)
            return used ? used : JT_RECORD_MAX;
        used += record.size;
    }
    return size;
}

static void send_parcel(struct jt_kafka_sender *sender, struct parcel *parcel, const struct jt_buffer *records)
{
    const char *host = sender->settings->text[JT_SET_HOST];
    for (size_t at = 0, size; at < records->size && !parcel->failed; at += size) {
        size = message_size(records->data + at, records->size - at);
        rd_kafka_resp_err_t code =
            rd_kafka_producev(sender->kafka, RD_KAFKA_V_TOPIC(sender->settings->text[JT_SET_KAFKA_TOPIC]),
                              RD_KAFKA_V_KEY(host, strlen(host)), RD_KAFKA_V_VALUE(records->data + at, size),
                              RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_OPAQUE(parcel), RD_KAFKA_V_END);
        parcel->failed = code != RD_KAFKA_RESP_ERR_NO_ERROR;
        sender->unanswered += !parcel->failed;
        if (parcel->failed)
            jt_kafka_complain(&sender->health, rd_kafka_err2str(code));
    }
}

static void start_round(struct jt_kafka_sender *sender)
{
    struct jt_strings names = { 0 };
    struct jt_error err;
    if (jt_spool_list(sender->spool_fd, &names, &err) < 0)
        jt_complain(&sender->spool_trouble, &err);
    for (size_t i = 0, bytes = 0; i < names.count && sender->parcel_count < ROUND_FILES && bytes < ROUND_BYTES;
         i++) {
        struct jt_buffer records = { 0 };
        uid_t owner;
        if (jt_spool_read(sender->spool_fd, names.items[i], &records, &owner, &err) == 0) {
            struct parcel *parcel = &sender->parcels[sender->parcel_count++];
            *parcel = (struct parcel){ .name = jt_strdup(names.items[i]) };
            send_parcel(sender, parcel, &records);
            bytes += records.size;
        } else if (err.errnum != ENOENT) {
            jt_complain(&sender->spool_trouble, &err);
        }
        jt_buffer_free(&records);
    }
    jt_strings_free(&names);
}

static void end_round(struct jt_kafka_sender *sender)
{
    for (struct parcel *parcel = sender->parcels; parcel < sender->parcels + sender->parcel_count; parcel++) {
        struct jt_error err;
        if (!parcel->failed && jt_spool_remove(sender->spool_fd, parcel->name, &err) < 0) {
            jt_complain(&sender->spool_trouble, &err);
            parcel->failed = true;
        }
        if (parcel->failed) /* at random, so that a whole cluster does not come back at once */
            sender->retry_at = jt_monotonic_ms() + RETRY_PAUSE / 2 + (int64_t)(jt_random() % RETRY_PAUSE);
        free(parcel->name);
    }
    sender->parcel_count = 0;
}

bool jt_kafka_sender_work(struct jt_kafka_sender *sender, int wait_ms)
{
    bool waiting = sender->unanswered || jt_monotonic_ms() < sender->retry_at;
    rd_kafka_poll(sender->kafka, waiting ? wait_ms : 0);
    if (sender->unanswered)
        return true;
    end_round(sender);
    if (jt_monotonic_ms() < sender->retry_at)
        return true;
    start_round(sender);
    return sender->parcel_count > 0;
}

void jt_kafka_sender_close(struct jt_kafka_sender *sender)
{
    if (!sender)
        return;
    rd_kafka_destroy(sender->kafka);
    for (size_t i = 0; i < sender->parcel_count; i++)
        free(sender->parcels[i].name);
    free(sender);
}
