#include "ingest/import/counts.h"

#include <errno.h>

enum { LOGGED_MAX = 3 };

void jt_import_count_stored(struct jt_import_counts *counts, const struct jt_stored *stored)
{
    counts->new_runs += stored->new_runs;
    counts->updated += stored->updated_runs;
    for (size_t i = 0; i < json_array_size(stored->conflicts); i++) {
        const json_t *row = json_array_get(stored->conflicts, i);
        counts->finished--;
        counts->set_aside++;
        if (++counts->conflicts > LOGGED_MAX)
            continue;
        struct jt_error err;
        jt_fail(&err, EEXIST, "%s: %s", jt_row_text(row, "place"), jt_row_text(row, "reason"));
        jt_hint(&err, "It is set aside. If the stored one is wrong, take it back with \"jobtally imports undo\", "
                      "and import again.");
        jt_log_error(&err);
    }
}
