/* restore.h: reads back what `jobtally export` wrote as JSON Lines, in one transaction: all of it or nothing. */
#pragma once

#include "ingest/import/import.h"
#include "ingest/store/batch.h"

bool jt_restore_recognises(const struct jt_input *input);
int jt_restore(struct jt_input *input, const struct jt_import_options *options, struct jt_import_counts *counts,
               struct jt_error *err);
/* Adds an export's line of the type "record" or "statement" to a batch, or says in `problem` why it is bad. */
int jt_restore_fact(struct jt_batch *batch, const json_t *line, const char *place, struct jt_import_counts *counts,
                    struct jt_error *problem);
