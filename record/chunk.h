/* chunk.h: samples as the body of a record. */
#pragma once

#include "record/record.h"
#include "record/series.h"

/* Appends a sorted series to out, as one record or, if it is large, as several. */
void jt_chunk_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series);
/* Adds the record's samples to series, or only checks them if series is NULL. */
int jt_chunk_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err);
