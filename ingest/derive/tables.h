/* tables.h: the tables that follow from a job key's runs. Each has the columns raw_id, cluster and owner, and an
 * index that starts with raw_id. To add one, create it in schema/derived/, and give it a row in tables.c. */
#pragma once

#include "lib/db/copy.h"
#include "model/run/run.h"

/* All that is known of one job key. */
struct jt_derived {
    const struct jt_runs *runs; /* by ordinal, so that the runs of one job are together */
    GTimeZone *zone;            /* the site's */
};

struct jt_derived_table {
    const char *name;
    const struct jt_piece *pieces; /* of the struct that add_rows passes to jt_copy_add */
    void (*add_rows)(struct jt_copy *copy, const struct jt_derived *key);
};

extern const struct jt_derived_table jt_derived_tables[];
extern const size_t jt_derived_table_count;
