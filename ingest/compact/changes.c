#include "ingest/compact/parts.h"
#include "lib/base/number.h"
#include "lib/db/raw.h"
#include "model/segment/segment.h"

extern const char jt_sql_drop_segments[];

void jt_segment_changes_drop(struct jt_segment_changes *changes, int64_t observation, int64_t at, int32_t checksum)
{
    jt_raw_element(&changes->dropped, observation);
    jt_raw_element(&changes->dropped, at);
    jt_raw_element(&changes->dropped, checksum);
}

void jt_segment_changes_add(struct jt_segment_changes *changes, int64_t observation, const struct jt_record *record)
{
    struct jt_segment segment;
    struct jt_error just_written;
    jt_segment_open(&segment, record, &just_written);
    struct jt_buffer *rows = segment.downsampled ? &changes->downsampled : &changes->detailed;
    jt_raw_row(rows, segment.downsampled ? 6 : 5);
    jt_raw_int8(rows, observation);
    jt_raw_time(rows, record->at);
    jt_raw_time(rows, segment.last_at);
    jt_raw_int4(rows, (int32_t)record->checksum);
    jt_raw_bytes(rows, record->bytes, record->size);
    if (segment.downsampled)
        jt_raw_time(rows, JT_UNKNOWN);
    jt_segment_close(&segment);
}

#define COPY_SEGMENTS(more) \
    "COPY segment (observation_id, at, last_at, checksum, record" more ") FROM STDIN (FORMAT binary)"

int jt_segment_changes_end(struct jt_segment_changes *changes, struct jt_db *db, int result, struct jt_error *err)
{
    if (result >= 0 && changes->dropped.size)
        result = jt_db_do(db, jt_sql_drop_segments, JT_PARAMS(changes->dropped.data), err);
    if (result >= 0 && changes->detailed.size)
        result = jt_db_copy(db, COPY_SEGMENTS(""), changes->detailed.data, changes->detailed.size, err);
    if (result >= 0 && changes->downsampled.size)
        result = jt_db_copy(db, COPY_SEGMENTS(", detailed_since"), changes->downsampled.data,
                            changes->downsampled.size, err);
    jt_buffer_free(&changes->dropped);
    jt_buffer_free(&changes->detailed);
    jt_buffer_free(&changes->downsampled);
    return result;
}
