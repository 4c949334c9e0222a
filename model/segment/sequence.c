/* All arithmetic here wraps at 64 bits, the same way in both directions, so that no input can overflow it. */
#include "model/segment/sequence.h"

#include <endian.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "record/record.h"

/* The form: how many low bits of each residual are plain, and whether the last residual of the slope corrects the
 * next. */
enum { SHIFT = 0x3f, NO_RESIDUALS = 0x3f, FOLLOWS = 0x40 };
enum { SLOPE_BITS = 16, SLOPE_SAMPLES = 31, DIRECT_SYMBOLS = 16, BITS_AT_ONCE = 56 };

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static uint64_t low_bits(uint64_t value, unsigned count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

static uint64_t predicted(uint64_t slope, const struct jt_point *point)
{
    return (slope * (uint64_t)(point->at - point[-1].at) + (1U << (SLOPE_BITS - 1))) >> SLOPE_BITS;
}

/* Sets steps[1] onward to the differences over the divisor. The last two do not count toward it, since a collector
 * rounds all of a counter's values but those. */
static void find_steps(struct jt_sequence *s, const struct jt_point *points, int64_t *steps)
{
    const size_t last = s->count - 1;
    for (size_t i = 1; i <= last; i++)
        steps[i] = points[i].value - points[i - 1].value;
    s->divisor = last > 2 ? jt_common_divisor(steps + 1, last - 2) : 0;
    if (!s->divisor)
        s->divisor = jt_common_divisor(steps + 1, last);
    if (s->divisor <= 1)
        return;
    const int64_t divisor = (int64_t)s->divisor;
    for (size_t r = 0; r < 2; r++)
        s->remainders[r] =
            (uint64_t)(((points[last - 1 + r].value - points[0].value) % divisor + divisor) % divisor);
    if (last > 1)
        steps[last - 1] -= (int64_t)s->remainders[0];
    steps[last] -= (int64_t)s->remainders[1] - (int64_t)s->remainders[0];
    /* Each is a multiple, so multiplying by the inverse modulo 2^64 divides it. Newton's steps find that. */
    const int twos = __builtin_ctzll(s->divisor);
    uint64_t odd = s->divisor >> twos, inverse = odd;
    for (int right_bits = 3; right_bits < 64; right_bits *= 2)
        inverse *= 2 - odd * inverse;
    for (size_t i = 1; i <= last; i++)
        steps[i] = (int64_t)((uint64_t)(steps[i] >> twos) * inverse);
}

/* The median over a few intervals. */
static uint64_t find_slope(const struct jt_point *points, size_t count, const int64_t *steps)
{
    uint64_t slopes[SLOPE_SAMPLES] = { 0 };
    size_t taken = 0;
    for (size_t i = 1; i < count; i += (count + SLOPE_SAMPLES - 2) / SLOPE_SAMPLES) {
        uint64_t slope =
            ((uint64_t)jt_max(steps[i], 0) << SLOPE_BITS) / (uint64_t)(points[i].at - points[i - 1].at);
        size_t place = taken++;
        for (; place && slopes[place - 1] > slope; place--)
            slopes[place] = slopes[place - 1];
        slopes[place] = slope;
    }
    return slopes[taken / 2];
}

/* Chooses the prediction whose residuals take the fewest bits, and turns the steps into those residuals. */
static void find_residuals(struct jt_sequence *s, const struct jt_point *points, int64_t *steps)
{
    uint64_t flat = 0, sloped = 0, following = 0, last = 0;
    s->slope = find_slope(points, s->count, steps);
    for (size_t i = 1; i < s->count; i++) {
        uint64_t residual = (uint64_t)steps[i] - predicted(s->slope, &points[i]);
        flat += bit_length(jt_zigzag((uint64_t)steps[i]));
        sloped += bit_length(jt_zigzag(residual));
        following += bit_length(jt_zigzag(residual - last));
        last = residual;
    }
    s->form = following < sloped && following < flat ? FOLLOWS : 0;
    if (!s->form && flat <= sloped)
        s->slope = 0;
    size_t of_length[65] = { 0 };
    last = 0;
    for (size_t i = 1; i < s->count; i++) {
        uint64_t residual = (uint64_t)steps[i] - predicted(s->slope, &points[i]);
        steps[i] = (int64_t)jt_zigzag(residual - last);
        of_length[bit_length((uint64_t)steps[i])]++;
        last = s->form ? residual : 0;
    }
    /* Scaled by their lower quartile, the residuals of all sequences look alike, and one code suits them all. */
    unsigned quartile = 0;
    for (size_t below = of_length[0]; 4 * below < s->count - 1; below += of_length[quartile])
        quartile++;
    if (of_length[0] == s->count - 1)
        s->form |= NO_RESIDUALS;
    else if (quartile > 2)
        s->form |= quartile - 2;
}

static void put_bits(unsigned char *bits, size_t *at, uint64_t value, unsigned count)
{
    uint64_t word = htole64(bits[*at / 8] | low_bits(value, count) << *at % 8);
    memcpy(bits + *at / 8, &word, sizeof word);
    *at += count;
}

/* A small residual is its own symbol. A larger one's gives its length and its first three bits. */
static void put_residuals(struct jt_sequence_parts *parts, const int64_t *residuals, size_t count, unsigned shift)
{
    g_autofree unsigned char *symbols = jt_resize(NULL, count * (1 + sizeof *residuals) + 16);
    unsigned char *bits = symbols + count;
    size_t at = 0;
    bits[0] = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t residual = (uint64_t)residuals[i], high = residual >> shift;
        unsigned more = high < DIRECT_SYMBOLS ? 0 : bit_length(high) - 3, plain = shift + more;
        symbols[i] = (unsigned char)((high >> more) + (more ? 4 * more + 4 : 0));
        if (plain > BITS_AT_ONCE) {
            put_bits(bits, &at, residual, BITS_AT_ONCE);
            residual >>= BITS_AT_ONCE;
            plain -= BITS_AT_ONCE;
        }
        put_bits(bits, &at, residual, plain);
    }
    jt_put_varint(&parts->directory, (at + 7) / 8);
    jt_buffer_add(&parts->symbols, symbols, count);
    jt_buffer_add(&parts->bits, bits, (at + 7) / 8);
}

void jt_sequence_write(struct jt_sequence_parts *parts, const struct jt_point *points, size_t count)
{
    jt_put_varint(&parts->directory, (uint64_t)points[0].value);
    if (count == 1)
        return;
    g_autofree int64_t *steps = jt_resize(NULL, count * sizeof *steps);
    struct jt_sequence sequence = { .count = count };
    find_steps(&sequence, points, steps);
    jt_put_varint(&parts->directory, sequence.divisor);
    for (size_t r = 0; r < 2 && sequence.divisor > 1; r++)
        jt_put_varint(&parts->directory, sequence.remainders[r]);
    if (sequence.divisor) {
        find_residuals(&sequence, points, steps);
        jt_put_varint(&parts->directory, sequence.slope);
        jt_put_fixed(&parts->directory, sequence.form, 1);
        if ((sequence.form & SHIFT) != NO_RESIDUALS)
            put_residuals(parts, steps + 1, count - 1, sequence.form & SHIFT);
    }
}

struct jt_sequence jt_sequence_get(struct jt_wire *directory, size_t count, struct jt_sequence_extent *extent)
{
    struct jt_sequence s = { .first = jt_get_varint(directory, JT_VALUE_MAX),
                             .form = NO_RESIDUALS,
                             .count = count };
    s.divisor = count > 1 ? jt_get_varint(directory, JT_VALUE_MAX) : 0;
    for (size_t r = 0; r < 2 && s.divisor > 1 && extent->has_remainders; r++)
        s.remainders[r] = jt_get_varint(directory, s.divisor - 1);
    if (s.divisor) {
        s.slope = jt_get_varint(directory, UINT64_MAX);
        s.form = (unsigned)jt_get_varint(directory, FOLLOWS | SHIFT);
    }
    if ((s.form & SHIFT) != NO_RESIDUALS) {
        s.bits_size = jt_get_varint(directory, JT_RECORD_MAX);
        s.symbols_at = extent->symbols;
        s.bits_at = extent->bits;
        extent->symbols += count - 1;
        extent->bits += s.bits_size;
    }
    return s;
}

/* Past the end there are zeros. */
static inline uint64_t get_bits(const unsigned char *bits, size_t size, size_t *at, unsigned count)
{
    uint64_t word = 0;
    size_t byte = *at / 8;
    if (__builtin_expect(byte + sizeof word <= size, 1)) {
        memcpy(&word, bits + byte, sizeof word);
        word = le64toh(word);
    } else {
        for (size_t i = size; i > byte; i--)
            word = word << 8 | bits[i - 1];
    }
    word = low_bits(word >> *at % 8, count);
    *at += count;
    return word;
}

/* In zigzag form. One that claims more than 63 low bits leaves *at past the end. */
static inline uint64_t get_residual(unsigned symbol, unsigned shift, const unsigned char *bits, size_t size,
                                    size_t *at)
{
    /* This avoids a branch, which the CPU could not predict on noise. */
    unsigned more = (symbol / 4 - 2) & -(unsigned)(symbol >= DIRECT_SYMBOLS), plain = shift + more;
    uint64_t high = symbol - 4 * more - (symbol >= DIRECT_SYMBOLS) * 4;
    if (__builtin_expect(plain <= BITS_AT_ONCE, 1))
        return high << plain | get_bits(bits, size, at, plain);
    if (plain >= 64) {
        *at += 8 * size + 8;
        return 0;
    }
    uint64_t low = get_bits(bits, size, at, BITS_AT_ONCE);
    return high << plain | get_bits(bits, size, at, plain - BITS_AT_ONCE) << BITS_AT_ONCE | low;
}

bool jt_sequence_read(const struct jt_sequence *sequence, const unsigned char *symbols, const unsigned char *bits,
                      int64_t most, struct jt_point *points)
{
    const struct jt_sequence s = *sequence;
    const unsigned shift = s.form & SHIFT;
    const uint64_t follows = s.form & FOLLOWS ? UINT64_MAX : 0;
    uint64_t value = s.first, before = 0, highest = 0, residual = 0;
    size_t at = 0;
    symbols += s.symbols_at;
    bits += s.bits_at;
    for (size_t i = 1; i < s.count; i++) {
        highest = MAX(highest, before); /* without its remainder, one of the last two may be below 0 */
        before = value;
        points[i - 1].value = (int64_t)value;
        if (shift != NO_RESIDUALS)
            residual =
                (residual & follows) + jt_unzigzag(get_residual(symbols[i - 1], shift, bits, s.bits_size, &at));
        value += (residual + predicted(s.slope, &points[i])) * s.divisor;
    }
    before += s.remainders[0];
    value += s.remainders[1];
    if (s.count > 1)
        points[s.count - 2].value = (int64_t)before;
    points[s.count - 1].value = (int64_t)value;
    highest = MAX(highest, before);
    return (at + 7) / 8 == s.bits_size && highest <= (uint64_t)most && value <= (uint64_t)most;
}
