/* downsampling.h: replaces old segments with downsampled ones. A step is bounded whatever a job has stored, and
 * leaves the rest to the next. */
#pragma once

#include "lib/db/connection.h"

/* Downsamples some segments that have been in full detail for that long. */
int jt_downsample_segments(struct jt_db *db, int64_t after_ms, struct jt_error *err);
