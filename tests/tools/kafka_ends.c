/* kafka_ends BROKERS TOPIC...: prints TOPIC|PARTITION|OFFSET for the end of each partition that has had a message.
 * It fails unless every partition answers. A topic that is missing gets made, if the broker allows that. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdbool.h>
#include <stdio.h>

enum { PATIENCE_MS = 5000 };

static bool print_ends(rd_kafka_t *kafka, const char *name)
{
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    bool good = topic && !rd_kafka_metadata(kafka, 0, topic, &metadata, PATIENCE_MS) && metadata->topic_cnt == 1 &&
                metadata->topics->partition_cnt > 0;
    for (int partition = 0; good && partition < metadata->topics->partition_cnt; partition++) {
        int64_t first, end;
        good = !rd_kafka_query_watermark_offsets(kafka, name, partition, &first, &end, PATIENCE_MS);
        if (good && end)
            printf("%s|%d|%" PRId64 "\n", name, partition, end);
    }
    if (metadata)
        rd_kafka_metadata_destroy(metadata);
    if (topic)
        rd_kafka_topic_destroy(topic);
    return good;
}

int main(int argc, char **argv)
{
    char problem[256] = "usage: kafka_ends BROKERS TOPIC...";
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_t *kafka = argc < 3 || rd_kafka_conf_set(conf, "bootstrap.servers", argv[1], problem, sizeof problem)
                            ? NULL
                            : rd_kafka_new(RD_KAFKA_PRODUCER, conf, problem, sizeof problem);
    if (!kafka) {
        fprintf(stderr, "%s\n", problem);
        return 2;
    }
    bool good = true;
    for (int i = 2; i < argc; i++)
        good &= print_ends(kafka, argv[i]);
    rd_kafka_destroy(kafka);
    return !good;
}
