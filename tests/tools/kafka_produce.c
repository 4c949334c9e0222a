/* kafka_produce BROKERS TOPIC FILE...: sends each file, of up to 64 KiB, as one message. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>

static void note_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *delivered)
{
    (void)kafka;
    *(int *)delivered += !message->err;
}

int main(int argc, char **argv)
{
    static char bytes[64 << 10];
    char problem[256] = "usage: kafka_produce BROKERS TOPIC FILE...";
    int delivered = 0;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, note_delivery);
    rd_kafka_conf_set_opaque(conf, &delivered);
    rd_kafka_t *kafka = argc < 4 || rd_kafka_conf_set(conf, "bootstrap.servers", argv[1], problem, sizeof problem)
                            ? NULL
                            : rd_kafka_new(RD_KAFKA_PRODUCER, conf, problem, sizeof problem);
    if (!kafka) {
        fprintf(stderr, "%s\n", problem);
        return 2;
    }
    for (int i = 3; i < argc; i++) {
        FILE *file = fopen(argv[i], "rbe");
        if (!file)
            break;
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        rd_kafka_producev(kafka, RD_KAFKA_V_TOPIC(argv[2]), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_VALUE(bytes, size), RD_KAFKA_V_END);
    }
    rd_kafka_flush(kafka, 120000);
    rd_kafka_destroy(kafka);
    return delivered != argc - 3;
}
