/* sender.h: a way to get records to ingest. A sender is one file, and one row in shipper.c. For one thread. */
#pragma once

#include <stddef.h>

#include "lib/program/settings.h"

enum jt_delivery {
    JT_PENDING,
    JT_DELIVERED, /* the other end has it for good */
    JT_FAILED,    /* the same message may get through later; the sender has said why not now */
    JT_REFUSED,   /* it never will, for its size or its content */
};

struct jt_sender {
    enum jt_setting setting; /* the sender is used when this is set */
    /* Borrows settings. NULL only for a bad setting: a server that is away is waited for. */
    void *(*open)(const struct jt_settings *settings, struct jt_error *err);
    /* Starts one message on its way. It is borrowed until wait gives an outcome, or until the close. */
    void (*send)(void *state, const void *message, size_t size);
    enum jt_delivery (*wait)(void *state, int wait_ms);
    void (*close)(void *state);
};

extern const struct jt_sender jt_https_sender, jt_kafka_sender;
