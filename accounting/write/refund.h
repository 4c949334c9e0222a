/* refund.h: giving back some or all of a run's charge, as new ledger entries. */
#pragma once

#include <stdint.h>

#include "accounting/write/named_run.h"

struct jt_refund {
    struct jt_run_name run;
    bool undo;         /* take all of its refunds back instead */
    int64_t amount_us; /* unknown for all that is left */
    const char *reason, *author;
};

/* Returns the amount refunded or taken back, or -1. A refund is never more than the run is net charged. */
int64_t jt_refund_post(struct jt_db *db, const struct jt_refund *refund, struct jt_error *err);
