/* segment_changes.h: what one step of compaction drops from the table segment, and adds to it. */
#pragma once

#include "lib/db/copy.h"
#include "model/segment/segment.h"

/* A row of the table chunk or segment. */
struct jt_sample_row {
    int64_t observation_id, at, last_at, checksum, detailed_since;
    struct jt_bytes record;
    bool due;
};
extern const struct jt_piece jt_plain_row[], jt_downsampled_row[];

struct jt_segment_changes {
    struct jt_buffer dropped; /* the parameter of drop_segments.sql */
    struct jt_copy *added;
};
void jt_segment_changes_free(struct jt_segment_changes *c);
void jt_segment_changes_drop(struct jt_segment_changes *c, int64_t observation, int64_t at, int32_t checksum);
void jt_segment_changes_add(struct jt_segment_changes *c, int64_t observation, const struct jt_record *record);
int jt_segment_changes_apply(struct jt_segment_changes *c, struct jt_db *db, struct jt_error *err);
