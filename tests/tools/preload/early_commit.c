/* For LD_PRELOAD: breaks ingest's commit order, so that the fault tests can show that they notice. Each message
 * counts as read, both in Kafka and in $JOBTALLY_DATABASE, before ingest has even seen it. */
#include <dlfcn.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

static void note_as_stored(const rd_kafka_message_t *message)
{
    static PGconn *db;
    char partition[24], next[24];
    snprintf(partition, sizeof partition, "%" PRId32, message->partition);
    snprintf(next, sizeof next, "%" PRId64, message->offset + 1);
    const char *const values[] = { rd_kafka_topic_name(message->rkt), partition, next };
    if (!db)
        db = PQconnectdb(getenv("JOBTALLY_DATABASE"));
    PQclear(PQexecParams(db,
                         "INSERT INTO jobtally.kafka_position VALUES ($1, $2, $3)"
                         " ON CONFLICT (topic, partition) DO UPDATE SET next_offset = excluded.next_offset",
                         3, NULL, values, NULL, NULL, 0));
}

rd_kafka_message_t *rd_kafka_consumer_poll(rd_kafka_t *rk, int timeout_ms)
{
    __typeof__(rd_kafka_consumer_poll) *poll = dlsym(RTLD_NEXT, "rd_kafka_consumer_poll");
    rd_kafka_message_t *message = poll(rk, timeout_ms);
    if (message && !message->err) {
        note_as_stored(message);
        rd_kafka_commit_message(rk, message, 0);
    }
    return message;
}
