#include "common/wire.h"

void jt_put_fixed(struct jt_buffer *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        jt_buffer_add(out, &(unsigned char){ (unsigned char)(value >> (8 * i)) }, 1);
}

void jt_put_varint(struct jt_buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        jt_put_fixed(out, value | 0x80, 1);
    jt_put_fixed(out, value, 1);
}

void jt_put_signed(struct jt_buffer *out, int64_t value)
{
    jt_put_varint(out, value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1);
}

const unsigned char *jt_get_bytes(struct jt_wire *in, size_t size)
{
    in->bad |= size > (size_t)(in->end - in->at);
    if (in->bad)
        return NULL;
    in->at += size;
    return in->at - size;
}

uint64_t jt_get_fixed(struct jt_wire *in, size_t size)
{
    const unsigned char *bytes = jt_get_bytes(in, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

uint64_t jt_get_varint(struct jt_wire *in, uint64_t most)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end && !in->bad; shift += 7) {
        uint64_t byte = *in->at++;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80 && value <= most)
            return value;
        if (byte < 0x80)
            break;
    }
    in->bad = true;
    return 0;
}

int64_t jt_get_signed(struct jt_wire *in)
{
    uint64_t value = jt_get_varint(in, UINT64_MAX);
    return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}
