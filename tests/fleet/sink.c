/* Where the records go, and when. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "collector/ship/outbox.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "lib/net/kafka.h"
#include "record/spool.h"
#include "tests/fleet/fleet.h"

enum { SPOOL_FILE = 1 << 20, SPOOL_GAP = 250 };

struct jt_fleet_sink {
    struct jt_kafka_health health; /* first: it is the handle's opaque pointer */
    const struct jt_fleet_options *options;
    FILE *file, *jobcomp;
    int spool_fd;
    struct jt_buffer unspooled;
    struct jt_outbox *outbox;
    rd_kafka_t *kafka;
    rd_kafka_resp_err_t undelivered;
    int64_t from, gate;
    int64_t began, spooled_at; /* monotonic */
};

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *state)
{
    struct jt_fleet_sink *sink = state;
    (void)kafka;
    if (message->err)
        sink->undelivered = message->err;
}

/* The collector's own sender waits for each message, which one process cannot do for thousands of nodes. */
static int open_kafka(struct jt_fleet_sink *sink, struct jt_error *err)
{
    const char *const defaults[] = { "queue.buffering.max.kbytes", "65536", "max.in.flight", "1", NULL };
    const char *const fixed[] = { "acks", "all", NULL };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    sink->health.consequence = "The fleet waits meanwhile.";
    sink->kafka =
        jt_kafka_open(RD_KAFKA_PRODUCER, conf, sink->options->settings, defaults, fixed, &sink->health, err);
    return sink->kafka ? 0 : -1;
}

/* Its checkpoint is the time of the last records. If that ever reached the disk before them, they would be lost. */
static int open_outbox(struct jt_fleet_sink *sink, struct jt_error *err)
{
    struct jt_buffer checkpoint = { 0 };
    sink->outbox = jt_outbox_open(sink->options->settings, &checkpoint, err);
    if (checkpoint.size)
        sink->from = jt_max(sink->from, jt_parse_count(checkpoint.data));
    jt_buffer_free(&checkpoint);
    return sink->outbox ? 0 : -1;
}

static int open_file(FILE **file, const char *path, const char *mode, struct jt_error *err)
{
    return path && !(*file = fopen(path, mode)) ? jt_fail_errno(err, "cannot write %s", path) : 0;
}

struct jt_fleet_sink *jt_fleet_sink_open(const struct jt_fleet_options *o, int64_t *from, struct jt_error *err)
{
    struct jt_fleet_sink *sink = jt_alloc(1, sizeof *sink);
    *sink = (struct jt_fleet_sink){ .options = o, .spool_fd = -1, .from = *from, .gate = o->gated ? 0 : INT64_MAX };
    if (open_file(&sink->file, o->file, "we", err) < 0 || open_file(&sink->jobcomp, o->jobcomp, "ae", err) < 0 ||
        (o->spool && (sink->spool_fd = jt_dir_make(o->spool, 0750, err)) < 0) ||
        (o->collector ? open_outbox(sink, err) < 0 : o->kafka && open_kafka(sink, err) < 0)) {
        jt_fleet_sink_close(sink);
        return NULL;
    }
    *from = sink->from;
    return sink;
}

static int write_out(struct jt_fleet_sink *sink, struct jt_error *err)
{
    if ((sink->file && fflush(sink->file) != 0) || (sink->jobcomp && fflush(sink->jobcomp) != 0))
        return jt_fail_errno(err, "cannot write the records");
    if (sink->unspooled.size && jt_spool_add(sink->spool_fd, &sink->unspooled, err) < 0)
        return -1;
    sink->unspooled.size = 0;
    sink->spooled_at = jt_monotonic_ms();
    return 0;
}

static int await(struct jt_fleet_sink *sink, int64_t at, struct jt_error *err)
{
    const struct jt_fleet_options *o = sink->options;
    for (char line[32]; at >= sink->gate; sink->began = 0) {
        if (write_out(sink, err) < 0)
            return -1;
        sink->from = jt_max(sink->from, sink->gate);
        sink->gate = fgets(line, sizeof line, stdin) ? o->start + strtoll(line, NULL, 10) * JT_SECOND : INT64_MAX;
    }
    if (!o->speed)
        return 0;
    if (!sink->began)
        sink->began = jt_monotonic_ms();
    int64_t due = sink->began + (at - sink->from) / o->speed;
    if (due >= sink->spooled_at + SPOOL_GAP && write_out(sink, err) < 0)
        return -1;
    if (due > jt_monotonic_ms())
        jt_sleep_ms(jt_max(due - jt_monotonic_ms(), 0));
    return 0;
}

static int produce(struct jt_fleet_sink *sink, const char *topic, const char *key, const struct jt_buffer *message,
                   struct jt_error *err)
{
    rd_kafka_resp_err_t code;
    do {
        code = rd_kafka_producev(sink->kafka, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_KEY(key, key ? strlen(key) : 0),
                                 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                                 RD_KAFKA_V_VALUE(message->data, message->size), RD_KAFKA_V_END);
        rd_kafka_poll(sink->kafka, code ? 20 : 0);
    } while (code == RD_KAFKA_RESP_ERR__QUEUE_FULL);
    code = code ? code : sink->undelivered;
    return code ? jt_fail(err, EIO, "cannot send to %s: %s", topic, rd_kafka_err2str(code)) : 0;
}

int jt_fleet_sink_records(struct jt_fleet_sink *sink, int64_t at, const char *host, struct jt_buffer *records,
                          struct jt_error *err)
{
    if (await(sink, at, err) < 0 ||
        (sink->kafka && produce(sink, sink->options->settings->text[JT_SET_KAFKA_TOPIC], host, records, err) < 0))
        return -1;
    if (sink->file && fwrite(records->data, records->size, 1, sink->file) != 1)
        return jt_fail_errno(err, "cannot write %s", sink->options->file);
    if (sink->spool_fd >= 0)
        jt_buffer_add(&sink->unspooled, records->data, records->size);
    if (sink->outbox) {
        struct jt_buffer checkpoint = { 0 };
        jt_buffer_printf(&checkpoint, "%" PRId64, at);
        jt_outbox_put(sink->outbox, records, &checkpoint);
    }
    records->size = 0;
    return sink->unspooled.size >= SPOOL_FILE ? write_out(sink, err) : 0;
}

int jt_fleet_sink_job(struct jt_fleet_sink *sink, int64_t at, struct jt_buffer *line, struct jt_error *err)
{
    const char *topic = sink->options->jobcomp_topic;
    if (await(sink, at, err) < 0 || (sink->kafka && topic && produce(sink, topic, NULL, line, err) < 0))
        return -1;
    if (sink->jobcomp && fputs(line->data, sink->jobcomp) < 0)
        return jt_fail_errno(err, "cannot write %s", sink->options->jobcomp);
    line->size = 0;
    return 0;
}

int jt_fleet_sink_finish(struct jt_fleet_sink *sink, struct jt_error *err)
{
    if (sink->kafka)
        rd_kafka_flush(sink->kafka, -1); /* each message has a time limit of its own */
    if (sink->undelivered)
        return jt_fail(err, EIO, "Kafka did not take everything: %s", rd_kafka_err2str(sink->undelivered));
    return write_out(sink, err);
}

void jt_fleet_sink_close(struct jt_fleet_sink *sink)
{
    if (!sink)
        return;
    if (sink->outbox)
        jt_outbox_close(sink->outbox);
    if (sink->kafka)
        rd_kafka_destroy(sink->kafka);
    if (sink->file)
        fclose(sink->file);
    if (sink->jobcomp)
        fclose(sink->jobcomp);
    jt_close(sink->spool_fd);
    jt_buffer_free(&sink->unspooled);
    free(sink);
}
