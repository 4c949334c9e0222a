/* sequence.h: how a segment holds a row of numbers. Each is predicted from those before it. The error of the
 * prediction, its residual, is split into a symbol, which tells its size and compresses well, and plain bits. */
#pragma once

#include "record/series.h"
#include "record/wire.h"

/* The three parts of a segment, to each of which a sequence adds. */
struct jt_sequence_parts {
    struct jt_buffer directory, symbols, bits;
};

/* Writes the values of at least one point. Their times must rise; they are used to predict, but not written. */
void jt_sequence_write(struct jt_sequence_parts *parts, const struct jt_point *points, size_t count);

/* An entry of the directory. */
struct jt_sequence {
    uint64_t first, divisor, remainders[2], slope; /* the remainders are of the last two numbers */
    unsigned form;
    size_t count, symbols_at, bits_at, bits_size;
};

/* How much of the other two parts the entries so far take up. */
struct jt_sequence_extent {
    size_t symbols, bits;
    bool has_remainders; /* given: whether entries have them */
};

struct jt_sequence jt_sequence_get(struct jt_wire *directory, size_t count, struct jt_sequence_extent *extent);
/* Sets the values of points that have their times. False if the bits run out, or a value is over `most`. */
bool jt_sequence_read(const struct jt_sequence *sequence, const unsigned char *symbols, const unsigned char *bits,
                      int64_t most, struct jt_point *points);
