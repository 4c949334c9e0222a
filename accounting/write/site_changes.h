/* site_changes.h: new rates or another time zone. Both queue the runs that they affect; call jt_derive_all
 * afterwards. */
#pragma once

#include "lib/db/connection.h"

struct jt_rate_change {
    const char *name, *text; /* of the rates file */
    int64_t valid_from;
};

/* Among the runs in the ledger, those whose charge would change. */
struct jt_rate_effect {
    int64_t runs;
    double hours_before, hours_after;
    int64_t replaced_version; /* one dated later that would never come into force; or 0 */
};

/* Checks the file and stores nothing. */
int jt_rates_preview(struct jt_db *db, const struct jt_rate_change *change, struct jt_rate_effect *effect,
                     struct jt_error *err);
/* Returns the new version's number. */
int jt_rates_store(struct jt_db *db, const struct jt_rate_change *change, const char *author, struct jt_error *err);
/* When rates take effect if no date is given: always while nothing is stored that they could change, else now. */
int64_t jt_rates_default_start(struct jt_db *db, struct jt_error *err);

int jt_timezone_store(struct jt_db *db, const char *zone, struct jt_error *err);
