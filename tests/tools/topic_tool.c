/* topic_tool BROKERS TOPIC PARTITION send CODEC TIMES FILE...   sends each file as a message, so many times
 * topic_tool BROKERS TOPIC PARTITION expire OFFSET              removes all before it, as retention does
 * topic_tool BROKERS TOPIC PARTITION delete                     removes the whole topic
 * topic_tool BROKERS TOPIC PARTITION create REPLICAS            makes it, with one partition
 * topic_tool BROKERS TOPIC PARTITION leader                     prints the number of the broker that leads it */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 120000, FILE_MAX = 64 << 20 };

static void note_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *failures)
{
    (void)kafka;
    if (message->err && !(*(int *)failures)++)
        fprintf(stderr, "%s\n", rd_kafka_message_errstr(message));
}

static int send_files(rd_kafka_t *kafka, const char *topic, int partition, long times, char **paths)
{
    static char bytes[FILE_MAX];
    for (; *paths; paths++) {
        FILE *file = fopen(*paths, "rbe");
        if (!file)
            return 1;
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        for (long sent = 0; sent < times;) {
            rd_kafka_resp_err_t code = rd_kafka_producev(
                kafka, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION(partition),
                RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_VALUE(bytes, size), RD_KAFKA_V_END);
            if (code && code != RD_KAFKA_RESP_ERR__QUEUE_FULL)
                return 1;
            sent += !code;
            rd_kafka_poll(kafka, code ? 10 : 0);
        }
    }
    return rd_kafka_flush(kafka, PATIENCE_MS) != 0;
}

static int outcome(rd_kafka_queue_t *queue)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, PATIENCE_MS);
    const rd_kafka_DeleteRecords_result_t *records = event ? rd_kafka_event_DeleteRecords_result(event) : NULL;
    int failed = !event || rd_kafka_event_error(event) ||
                 (records && rd_kafka_DeleteRecords_result_offsets(records)->elems->err);
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    return failed;
}

static int expire(rd_kafka_t *kafka, const char *topic, int partition, long offset)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_topic_partition_list_t *before = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(before, topic, partition)->offset = offset;
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(before);
    rd_kafka_DeleteRecords(kafka, &request, 1, NULL, queue);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(before);
    return outcome(queue);
}

static int delete_topic(rd_kafka_t *kafka, const char *topic)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_DeleteTopic_t *request = rd_kafka_DeleteTopic_new(topic);
    rd_kafka_DeleteTopics(kafka, &request, 1, NULL, queue);
    rd_kafka_DeleteTopic_destroy(request);
    return outcome(queue);
}

static int create_topic(rd_kafka_t *kafka, const char *topic, int replicas)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_NewTopic_t *request = rd_kafka_NewTopic_new(topic, 1, replicas, NULL, 0);
    rd_kafka_CreateTopics(kafka, &request, 1, NULL, queue);
    rd_kafka_NewTopic_destroy(request);
    return outcome(queue);
}

static int print_leader(rd_kafka_t *kafka, const char *name, int partition)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka, 0, topic, &metadata, PATIENCE_MS);
    rd_kafka_topic_destroy(topic);
    if (code)
        return 1;
    for (int i = 0; i < metadata->topics->partition_cnt; i++)
        if (metadata->topics->partitions[i].id == partition)
            printf("%d\n", metadata->topics->partitions[i].leader);
    rd_kafka_metadata_destroy(metadata);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    int failures = 0, partition = (int)strtol(argv[3], NULL, 10);
    int sends = argc > 7 && strcmp(argv[4], "send") == 0;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, note_delivery);
    rd_kafka_conf_set_opaque(conf, &failures);
    rd_kafka_conf_set(conf, "bootstrap.servers", argv[1], NULL, 0);
    rd_kafka_conf_set(conf, "compression.codec", sends ? argv[5] : "none", NULL, 0);
    rd_kafka_conf_set(conf, "message.max.bytes", "100000000", NULL, 0);
    rd_kafka_conf_set(conf, "batch.size", "500000", NULL, 0);
    rd_kafka_conf_set(conf, "queue.buffering.max.kbytes", "131072", NULL, 0);
    rd_kafka_conf_set(conf, "enable.idempotence", "true", NULL, 0); /* so that offsets can be counted */
    rd_kafka_t *kafka = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    int status = 2;
    if (sends)
        status = send_files(kafka, argv[2], partition, strtol(argv[6], NULL, 10), argv + 7);
    else if (argc == 6 && strcmp(argv[4], "expire") == 0)
        status = expire(kafka, argv[2], partition, strtol(argv[5], NULL, 10));
    else if (strcmp(argv[4], "delete") == 0)
        status = delete_topic(kafka, argv[2]);
    else if (argc == 6 && strcmp(argv[4], "create") == 0)
        status = create_topic(kafka, argv[2], (int)strtol(argv[5], NULL, 10));
    else if (strcmp(argv[4], "leader") == 0)
        status = print_leader(kafka, argv[2], partition);
    rd_kafka_destroy(kafka);
    return status || failures;
}
