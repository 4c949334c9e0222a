/* librdkafka's mock cluster on loopback, for faults that are hard to get from a real broker. Prints its address,
 * then obeys and echoes lines on standard input: "down", "up", "refuse" (the next produce request fails) and
 * "desync" (it fails in a way that is fatal to an idempotent producer). */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <string.h>

enum { PRODUCE_REQUEST = 0, BROKER = 1 };

int main(void)
{
    char line[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);
    rd_kafka_t *handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof line);
    rd_kafka_mock_cluster_t *cluster = handle ? rd_kafka_mock_cluster_new(handle, 1) : NULL;
    if (!cluster)
        return 1;
    rd_kafka_mock_topic_create(cluster, "jobtally", 4, 1); /* it takes no request to create one */
    setlinebuf(stdout);
    puts(rd_kafka_mock_cluster_bootstraps(cluster));
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, "down\n") == 0)
            rd_kafka_mock_broker_set_down(cluster, BROKER);
        else if (strcmp(line, "up\n") == 0)
            rd_kafka_mock_broker_set_up(cluster, BROKER);
        else if (strcmp(line, "refuse\n") == 0)
            rd_kafka_mock_push_request_errors(cluster, PRODUCE_REQUEST, 1, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE);
        else if (strcmp(line, "desync\n") == 0)
            rd_kafka_mock_push_request_errors(cluster, PRODUCE_REQUEST, 1,
                                              RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER);
        else
            return 2;
        fputs(line, stdout);
    }
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(handle);
    return 0;
}
