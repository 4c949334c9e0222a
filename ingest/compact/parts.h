/* parts.h: the steps of compaction. Each does a bounded amount, in the caller's transaction and under its lock. */
#pragma once

#include "lib/db/connection.h"
#include "record/record.h"

/* Merges chunks of a closed partition, from those after an observation's on, and notes how far it got. */
int jt_merge_chunks(struct jt_db *db, int64_t part, int64_t after, struct jt_error *err);
/* Downsamples some segments that have been in full detail for that long. */
int jt_downsample_segments(struct jt_db *db, int64_t after_ms, struct jt_error *err);

/* Changes to the table segment. Starts as { 0 }. */
struct jt_segment_changes {
    struct jt_buffer dropped, detailed, downsampled;
};
void jt_segment_changes_drop(struct jt_segment_changes *changes, int64_t observation, int64_t at, int32_t checksum);
void jt_segment_changes_add(struct jt_segment_changes *changes, int64_t observation,
                            const struct jt_record *record);
/* Makes the changes unless `result` is negative, and frees them. Returns it, or -1. */
int jt_segment_changes_end(struct jt_segment_changes *changes, struct jt_db *db, int result, struct jt_error *err);
