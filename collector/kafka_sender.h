/* kafka_sender.h: moves spool files to Kafka. A file is removed only once every broker that should has all of it.
 * For one thread. */
#pragma once

#include <stdbool.h>

#include "common/settings.h"

struct jt_kafka_sender;

/* Borrows both. NULL only for a bad setting: a broker that is away is waited for. */
struct jt_kafka_sender *jt_kafka_sender_open(const struct jt_settings *settings, int spool_fd,
                                             struct jt_error *err);
/* Takes in acknowledgements and sends more, waiting up to wait_ms. Returns whether any file is still on its way. */
bool jt_kafka_sender_work(struct jt_kafka_sender *sender, int wait_ms);
void jt_kafka_sender_close(struct jt_kafka_sender *sender); /* accepts NULL */
