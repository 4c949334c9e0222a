#include "ingest/compact/segment_changes.h"

#include "lib/base/cleanup.h"
#include "lib/base/number.h"

extern const char jt_sql_drop_segments[];

#define FIELD(member, kind) JT_FIELD(jt_sample_row, member, kind)
static const struct jt_field row_fields[] = {
    FIELD(observation_id, COUNT),
    FIELD(at, TIME),
    FIELD(last_at, TIME),
    FIELD(checksum, COUNT),
    FIELD(record, BYTES),
    FIELD(due, FLAG),
    { 0 },
};
/* The column's default is the present time. A downsampled segment sets it to NULL. */
static const struct jt_field null_detailed_since[] = { FIELD(detailed_since, TIME), { 0 } };
const struct jt_piece jt_plain_row[] = { { row_fields }, { 0 } };
const struct jt_piece jt_downsampled_row[] = { { row_fields }, { null_detailed_since }, { 0 } };

void jt_segment_changes_free(struct jt_segment_changes *c)
{
    jt_buffer_free(&c->dropped);
    jt_copy_close(c->added);
}

void jt_segment_changes_drop(struct jt_segment_changes *c, int64_t observation, int64_t at, int32_t checksum)
{
    jt_array_add(&c->dropped, observation);
    jt_array_add(&c->dropped, at);
    jt_array_add(&c->dropped, checksum);
}

void jt_segment_changes_add(struct jt_segment_changes *c, int64_t observation, const struct jt_record *record)
{
    jt_auto(jt_segment) segment = { 0 };
    struct jt_error impossible; /* the record was just written */
    jt_segment_open(&segment, record, &impossible);
    struct jt_bytes bytes = { record->bytes, record->size };
    struct jt_sample_row row = { observation, record->at, segment.last_at, (int32_t)record->checksum,
                                 JT_UNKNOWN,  bytes };
    jt_copy_add(c->added, &row);
}

int jt_segment_changes_apply(struct jt_segment_changes *c, struct jt_db *db, struct jt_error *err)
{
    if (c->dropped.size && jt_db_do(db, jt_sql_drop_segments, JT_PARAMS(c->dropped.data), err) < 0)
        return -1;
    return jt_copy_send(c->added, db, err);
}
