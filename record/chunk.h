/* chunk.h: samples as the body of a record. */
#pragma once

#include "record/record.h"
#include "record/series.h"

/* Appends a sorted series to out, as one record or, if it is large, as several. */
void jt_chunk_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series);
/* Adds the record's samples to series, or only checks them if series is NULL. */
int jt_chunk_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err);

struct jt_chunk_extent {
    int64_t samples; /* more than it has times, if it repeats a column */
    int64_t values;  /* counting gaps */
    int64_t last_at;
};
/* As jt_chunk_read, and tells what was added, also after a failure. */
int jt_chunk_read_extent(const struct jt_record *record, struct jt_series *series, struct jt_chunk_extent *extent,
                         struct jt_error *err);
