#include "record/wire.h"

void jt_put_fixed(struct jt_buffer *out, uint64_t value, size_t size)
{
    unsigned char bytes[8];
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(value >> (8 * i));
    jt_buffer_add(out, bytes, size);
}

void jt_put_varint(struct jt_buffer *out, uint64_t value)
{
    unsigned char bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size++] = (unsigned char)value;
    jt_buffer_add(out, bytes, size);
}

void jt_put_signed(struct jt_buffer *out, int64_t value)
{
    jt_put_varint(out, jt_zigzag((uint64_t)value));
}
