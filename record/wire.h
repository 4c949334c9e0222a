/* wire.h: the integers that records are made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

/* A read past the end, or of a malformed number, yields zero and sets `bad` for good: check it once. */
struct jt_wire {
    const unsigned char *at, *end;
    bool bad;
};

void jt_put_fixed(struct jt_buffer *out, uint64_t value, size_t size); /* little-endian */
void jt_put_varint(struct jt_buffer *out, uint64_t value);             /* LEB128 */
void jt_put_signed(struct jt_buffer *out, int64_t value);              /* zigzag, then LEB128 */

/* Between two's complement and the form in which 0, -1, 1 are 0, 1, 2. */
static inline uint64_t jt_zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t jt_unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

/* NULL if they are not there. */
static inline const unsigned char *jt_get_bytes(struct jt_wire *in, size_t size)
{
    in->bad |= size > (size_t)(in->end - in->at);
    if (in->bad)
        return NULL;
    in->at += size;
    return in->at - size;
}

static inline uint64_t jt_get_fixed(struct jt_wire *in, size_t size)
{
    const unsigned char *bytes = jt_get_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static inline uint64_t jt_get_varint(struct jt_wire *in, uint64_t most)
{
    uint64_t value = 0;
    const unsigned char *at = in->at, *end = in->bad ? at : in->end;
    for (unsigned shift = 0; shift < 64 && at < end; shift += 7) {
        uint64_t byte = *at++;
        value |= (byte & 0x7f) << shift;
        if (byte >= 0x80)
            continue;
        if (value > most)
            break;
        in->at = at;
        return value;
    }
    in->bad = true;
    return 0;
}

static inline int64_t jt_get_signed(struct jt_wire *in)
{
    return (int64_t)jt_unzigzag(jt_get_varint(in, UINT64_MAX));
}
