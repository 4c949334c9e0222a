/* adjustments.h: an admin's refund or correction of one run. Both add entries, and neither alters an earlier one.
 * They fail with EINVAL if the name fits several runs. */
#pragma once

#include "lib/db/connection.h"
#include "model/run/sched_record.h"

struct jt_run_name {
    const char *id, *cluster, *user; /* the last two may be NULL */
    bool raw;
    int64_t at; /* the latest run that had started by then; if unknown, the job must have only one */
};

struct jt_refund {
    struct jt_run_name run;
    bool undo;         /* take all of its refunds back instead */
    int64_t amount_us; /* unknown for all that is left */
    const char *reason, *author;
};

/* Returns the amount refunded or taken back, or -1. A refund is never more than the run still costs. */
int64_t jt_refund_post(struct jt_db *db, const struct jt_refund *refund, struct jt_error *err);

/* Stores a record beside the scheduler's, over which it wins. `changes` has the reason, the author and the new
 * values; this adds which run it is about. Call jt_derive_all afterwards. */
int jt_correction_store(struct jt_db *db, const struct jt_run_name *name, struct jt_sched_record *changes,
                        struct jt_error *err);
