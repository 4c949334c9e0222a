/* grants.h: making and revoking grants. Neither changes an earlier entry. */
#pragma once

#include <stdint.h>

#include "lib/db/connection.h"

struct jt_new_grant {
    const char *account, *unit; /* unit is "charged_hours" or "gpu_hours" */
    int64_t amount_us;
    const char *from, *to;       /* YYYY-MM-DD; to is exclusive */
    const char *reason, *author; /* reason may be NULL */
};

/* Returns the grant's number, or -1. */
int64_t jt_grant_add(struct jt_db *db, const struct jt_new_grant *grant, struct jt_error *err);
int jt_grant_revoke(struct jt_db *db, const char *number, const char *reason, const char *author,
                    struct jt_error *err);
