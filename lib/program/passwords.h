/* passwords.h: tells which settings hold a secret. It needs no libpq, since the collector reads the same files. */
#pragma once

#include <stdbool.h>

/* For libpq's URIs, and for its lists of keywords. An empty password is none. */
bool jt_database_has_password(const char *setting);
/* For a property of librdkafka. */
bool jt_kafka_is_secret(const char *key);
