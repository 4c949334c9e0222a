/* wire.h: the integers that records are made of. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "lib/base/buffer.h"

/* A read past the end, or of a malformed number, yields zero and sets `bad` for good: check it once. */
struct jt_wire {
    const unsigned char *at, *end;
    bool bad;
};

/* Between two's complement and the form in which 0, -1, 1 are 0, 1, 2. */
static inline uint64_t jt_zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t jt_unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

/* The greatest common divisor, or 0 if all numbers are 0. */
static inline uint64_t jt_common_divisor(const int64_t *numbers, size_t count)
{
    uint64_t any = 0, odd = 0;
    for (size_t i = 0; i < count; i++)
        any |= (uint64_t)numbers[i];
    if (!any)
        return 0;
    int twos = __builtin_ctzll(any);
    for (size_t i = 0; i < count && odd != 1; i++)
        for (uint64_t other = (uint64_t)llabs(numbers[i]) >> twos; other;) {
            uint64_t remainder = odd ? other % odd : other;
            other = remainder ? odd : 0;
            odd = remainder ? remainder : odd;
        }
    return odd << twos;
}

static inline void jt_put_fixed(struct jt_buffer *out, uint64_t value, size_t size)
{
    uint64_t little_endian = htole64(value);
    jt_buffer_add(out, &little_endian, size);
}

/* As LEB128. */
static inline void jt_put_varint(struct jt_buffer *out, uint64_t value)
{
    unsigned char bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size++] = (unsigned char)value;
    jt_buffer_add(out, bytes, size);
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
