/* named_run.h: the one run that an admin means, for a refund or a correction. */
#pragma once

#include <stdint.h>

#include "lib/db/connection.h"

struct jt_run_name {
    const char *id, *cluster, *user; /* the last two may be NULL */
    bool raw;
    int64_t at; /* the latest run that had started by then; if unknown, the job must have only one */
};

enum jt_run_scope { JT_RUNS_IN_LEDGER, JT_RUNS_OF_SCHEDULER /* open ones too */ };

/* A row of find_named_run.sql, which the caller releases. NULL with EINVAL if the name fits several. */
json_t *jt_named_run(struct jt_db *db, const struct jt_run_name *name, enum jt_run_scope scope,
                     struct jt_error *err);
