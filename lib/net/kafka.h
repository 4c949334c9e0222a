/* kafka.h: what the producer in the collector and the consumer in ingest have in common. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "lib/base/log.h"
#include "lib/program/settings.h"

/* A topic as we create and advise it: with up to three replicas, it outlives the loss of one broker. */
enum { JT_TOPIC_PARTITIONS = 12, JT_TOPIC_REPLICAS = 3 };
/* Its min.insync.replicas. With two replicas, 2 would stop all writes while either broker is away. */
int jt_kafka_least_in_sync(int replicas);

/* The handle's opaque pointer. It must outlive the handle, and belongs to the thread that polls. */
struct jt_kafka_health {
    const char *brokers;
    const char *consequence; /* a sentence: what happens to records while Kafka is away */
    char last_cause[256];
    bool may_create_topics;
    struct jt_complaint outage;
};

/* Property lists are key, value, ... NULL. `defaults` give way to the [kafka] section; `fixed` ones are what
 * safe delivery rests on, and the section may not name them. Takes over conf. NULL on failure. */
rd_kafka_t *jt_kafka_open(rd_kafka_type_t type, rd_kafka_conf_t *conf, const struct jt_settings *settings,
                          const char *const *defaults, const char *const *fixed, struct jt_kafka_health *health,
                          struct jt_error *err);
/* A shallow copy with which a handle checks its properties, and calls no broker. */
struct jt_settings jt_kafka_offline(const struct jt_settings *settings);
/* Waits up to 10 s. Returns whether the topic may be there now; if the broker refuses, it complains. */
bool jt_kafka_create_topic(rd_kafka_t *kafka, const char *name, struct jt_kafka_health *health);
/* After a fatal error a handle does nothing more, and must be replaced. If so, this says why. */
bool jt_kafka_is_dead(rd_kafka_t *kafka);
/* Fills err with the cause, and with the cure if that is known. Returns whether it is. */
bool jt_kafka_explain(struct jt_error *err, const char *brokers, const char *cause);
void jt_kafka_complain(struct jt_kafka_health *health, const char *cause);
void jt_kafka_works(struct jt_kafka_health *health);
