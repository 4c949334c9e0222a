/* refund.h: giving back some or all of a run's charge, as new ledger entries. */
#pragma once

#include <stdint.h>

#include "common/db/connection.h"

struct jt_refund {
    const char *id, *cluster, *user; /* the last two may be NULL */
    bool raw;
    int64_t at;        /* the latest run that had started by then; if unknown, the job must have only one */
    int64_t amount_us; /* unknown for all that is left */
    const char *reason, *author;
};

/* Returns the amount refunded, or -1. It is never more than the run is net charged. */
int64_t jt_refund_post(struct jt_db *db, const struct jt_refund *refund, struct jt_error *err);
