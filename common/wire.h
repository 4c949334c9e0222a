/* wire.h: the integers that records are made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

/* A read past the end, or of a malformed number, yields zero and sets `bad` for good: check it once. */
struct jt_wire {
    const unsigned char *at, *end;
    bool bad;
};

void jt_put_fixed(struct jt_buffer *out, uint64_t value, size_t size); /* little-endian */
void jt_put_varint(struct jt_buffer *out, uint64_t value);             /* LEB128 */
void jt_put_signed(struct jt_buffer *out, int64_t value);              /* zigzag, then LEB128 */

uint64_t jt_get_fixed(struct jt_wire *in, size_t size);
uint64_t jt_get_varint(struct jt_wire *in, uint64_t most);
int64_t jt_get_signed(struct jt_wire *in);
const unsigned char *jt_get_bytes(struct jt_wire *in, size_t size); /* NULL if they are not there */
