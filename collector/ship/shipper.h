/* shipper.h: empties a spool through a sender. A file is removed only once all of it is delivered, or kept in the
 * directory of refused records. For one thread. */
#pragma once

#include <stdint.h>

#include "lib/program/settings.h"

struct jt_shipper;

/* Borrows settings and spool_fd. *shipper is NULL if no setting names a destination. */
int jt_shipper_open(struct jt_shipper **shipper, const struct jt_settings *settings, int spool_fd,
                    struct jt_error *err);
/* Sends, and waits up to wait_ms for an answer. Returns in how many milliseconds to call again, or JT_UNKNOWN if
 * the spool is empty. Accepts NULL. */
int64_t jt_shipper_work(struct jt_shipper *shipper, int wait_ms);
void jt_shipper_close(struct jt_shipper *shipper); /* accepts NULL */

/* The wait after so many failures in a row. It is spread by `chance`, any random number, so that a whole cluster
 * does not come back at once. */
int64_t jt_retry_pause(unsigned failures, uint64_t chance);
