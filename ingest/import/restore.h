/* restore.h: reads back what `jobtally export` wrote as JSON Lines, in one transaction: all of it or nothing. */
#pragma once

#include "ingest/import/import.h"

bool jt_restore_recognises(const struct jt_input *input);
int jt_restore(struct jt_input *input, const struct jt_import_options *options, struct jt_import_counts *counts,
               struct jt_error *err);
