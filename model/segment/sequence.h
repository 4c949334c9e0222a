/* sequence.h: how a segment holds a row of numbers. Each is predicted from those before it. What the prediction
 * misses by is split into a symbol, which tells its size and compresses well, and plain bits, which are noise. */
#pragma once

#include "record/series.h"
#include "record/wire.h"

/* The three parts of a segment, to each of which a sequence adds. */
struct jt_sequence_parts {
    struct jt_buffer directory, symbols, bits;
};

/* Writes the values of at least one point. Their times, which must rise, serve the prediction and are not written.
 */
void jt_sequence_write(struct jt_sequence_parts *parts, const struct jt_point *points, size_t count);

/* An entry of the directory. */
struct jt_sequence {
    uint64_t first, divisor, rests[2], slope; /* the rests are of the last two numbers */
    unsigned form;
    size_t count, symbols_at, bits_at, bits_size;
};

/* How much of the other two parts the entries so far take up. */
struct jt_sequence_extent {
    size_t symbols, bits;
    bool has_rests; /* given: whether entries have them */
};

struct jt_sequence jt_sequence_get(struct jt_wire *directory, size_t count, struct jt_sequence_extent *extent);
/* Sets the values of points that have their times. False if the bits run out, or a value is over `most`. */
bool jt_sequence_read(const struct jt_sequence *sequence, const unsigned char *symbols, const unsigned char *bits,
                      int64_t most, struct jt_point *points);
