/* outbox.h: a thread that does all the waiting, on the disk and on the network, so that sampling never does. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/program/settings.h"

struct jt_outbox;

/* Makes and locks the spool, and appends to checkpoint what the last collector left. Borrows settings. */
struct jt_outbox *jt_outbox_open(const struct jt_settings *settings, struct jt_buffer *checkpoint,
                                 struct jt_error *err);
/* Takes over both buffers' contents, and returns at once. The checkpoint is written after the records. */
void jt_outbox_put(struct jt_outbox *outbox, struct jt_buffer *records, struct jt_buffer *checkpoint);
/* Spools what is left, and gives Kafka or ingest a few seconds to take it. */
void jt_outbox_close(struct jt_outbox *outbox);
