/* segment.h: hours of one observation's samples as one record, of which a reader can decode single columns.
 * docs/internals/formats.md gives the bytes. It needs libzstd, which nodes lack. Most readers use sample_cache.h.
 */
#pragma once

#include "lib/base/times.h"

#include "model/segment/sequence.h"
#include "record/record.h"

/* Samples times columns. So a segment, whatever it claims, decodes to at most 8 MiB of points. */
enum { JT_SEGMENT_CELLS_MAX = 1 << 19, JT_SEGMENT_COLUMNS_MAX = 4096 };
#define JT_SEGMENT_WINDOW (4 * JT_HOUR) /* a segment lies within one such window, counted from 1970 */

static inline int64_t jt_window_of(int64_t at)
{
    return at - at % JT_SEGMENT_WINDOW;
}

/* The start of the window of a sorted series' first sample at or after `from`, or JT_UNKNOWN. */
int64_t jt_next_window(const struct jt_series *series, int64_t from);

struct jt_segment_options {
    /* For a downsampled segment. Of each column that is in here, only these points are written, with its first
     * and last in each segment. The others keep their times, and are read back as on a straight line. */
    const struct jt_series *kept;
    bool uncompressed;
};

/* Appends a sorted series to out: a record for each window that has samples, or more if it has very many. */
void jt_segment_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series,
                      struct jt_segment_options options);

/* A segment's directory. It borrows the record's bytes. */
struct jt_segment {
    int64_t first_at, last_at;
    bool downsampled;
    struct jt_segment_column {
        unsigned metric, device;
        size_t count;
        int64_t last_at, highest;
        struct jt_sequence places, kept, values;
    } * columns; /* ordered by metric, then device */
    size_t column_count;

    struct jt_sequence times;
    const unsigned char *bits, *packed;
    size_t packed_size, symbol_count;
    bool compressed;
    unsigned char *symbols; /* this and the next are kept from the first column that is read */
    struct jt_point *samples;
};

/* Reads only the directory. The caller frees the segment, after a failure too. */
int jt_segment_open(struct jt_segment *segment, const struct jt_record *record, struct jt_error *err);
const struct jt_segment_column *jt_segment_find(const struct jt_segment *segment, unsigned metric, unsigned device);
/* Fills in column->count points. */
int jt_segment_decode(struct jt_segment *segment, const struct jt_segment_column *column, struct jt_point *points,
                      struct jt_error *err);
void jt_segment_free(struct jt_segment *segment);

/* Adds all of the record's samples to series, or only checks them if series is NULL. */
int jt_segment_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err);

/* The value that a downsampled segment gives between two points that were kept. */
static inline int64_t jt_interpolate(const struct jt_point *before, const struct jt_point *after, int64_t at)
{
    return before->value +
           (int64_t)((__int128)(after->value - before->value) * (at - before->at) / (after->at - before->at));
}

/* The flags in its first byte. */
enum { JT_SEGMENT_DOWNSAMPLED = 1, JT_SEGMENT_COMPRESSED = 2, JT_SEGMENT_REMAINDERS = 4 };
static inline bool jt_segment_is_downsampled(const struct jt_record *record)
{
    return record->body_size && record->body[0] & JT_SEGMENT_DOWNSAMPLED;
}
