/* counts.h: what storing a batch adds to an import's counts. */
#pragma once

#include "ingest/readers/reader.h"
#include "ingest/store/batch.h"

/* Logs the first few conflicts. They no longer count as finished runs. */
void jt_import_count_stored(struct jt_import_counts *counts, const struct jt_stored *stored);
