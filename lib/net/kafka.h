/* kafka.h: what the producer in the collector and the consumer in ingest have in common. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "lib/base/log.h"
#include "lib/program/settings.h"

/* The handle's opaque pointer. It must outlive the handle, and belongs to the thread that polls. */
struct jt_kafka_health {
    const char *brokers;
    const char *consequence; /* a sentence: what happens to records while Kafka is away */
    char last_cause[256];
    struct jt_complaint outage;
};

/* Property lists are key, value, ... NULL. `defaults` give way to the [kafka] section; `fixed` ones are what
 * safe delivery rests on, and the section may not name them. Takes over conf. NULL on failure. */
rd_kafka_t *jt_kafka_open(rd_kafka_type_t type, rd_kafka_conf_t *conf, const struct jt_settings *settings,
                          const char *const *defaults, const char *const *fixed, struct jt_kafka_health *health,
                          struct jt_error *err);
/* A shallow copy with which a handle checks its properties, and calls no broker. */
struct jt_settings jt_kafka_offline(const struct jt_settings *settings);
void jt_kafka_complain(struct jt_kafka_health *health, const char *cause);
void jt_kafka_works(struct jt_kafka_health *health);
