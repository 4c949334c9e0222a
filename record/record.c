#include "record/record.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "lib/base/cleanup.h"
#include "lib/base/times.h"
#include "record/wire.h"

#define MAGIC "\xf7JTR" /* 0xf7 never occurs in UTF-8, so no job's name can look like a record */
enum { MAGIC_SIZE = 4, VERSION = 1, LENGTH_SIZE = 4, HEAD_SIZE = MAGIC_SIZE + 1 + LENGTH_SIZE, CHECKSUM_SIZE = 4 };

void jt_subject_set(struct jt_subject *subject, const char *cluster, const char *raw_id, const char *host)
{
    snprintf(subject->cluster, sizeof subject->cluster, "%s", cluster);
    snprintf(subject->raw_id, sizeof subject->raw_id, "%s", raw_id);
    snprintf(subject->host, sizeof subject->host, "%s", host);
}

static uint32_t checksum(const void *bytes, size_t size)
{
    return (uint32_t)crc32(0, bytes, (uInt)size);
}

static void put_name(struct jt_buffer *out, const char *name)
{
    jt_put_varint(out, strlen(name));
    jt_buffer_puts(out, name);
}

void jt_record_write(struct jt_buffer *out, enum jt_record_type type, const struct jt_subject *subject, int64_t at,
                     const struct jt_buffer *body)
{
    jt_auto(jt_buffer) about = { 0 };
    jt_put_fixed(&about, type, 1);
    jt_put_fixed(&about, subject->self, 1);
    put_name(&about, subject->cluster);
    put_name(&about, subject->raw_id);
    put_name(&about, subject->host);
    jt_put_fixed(&about, subject->token, 8);
    jt_put_varint(&about, (uint64_t)at);

    size_t start = out->size;
    jt_buffer_puts(out, MAGIC);
    jt_put_fixed(out, VERSION, 1);
    jt_put_fixed(out, about.size + body->size, LENGTH_SIZE);
    jt_buffer_add(out, about.data, about.size);
    jt_buffer_add(out, body->data, body->size);
    jt_put_fixed(out, checksum(out->data + start, out->size - start), CHECKSUM_SIZE);
}

static void get_name(struct jt_wire *in, char name[JT_NAME_MAX + 1])
{
    size_t length = jt_get_varint(in, JT_NAME_MAX);
    const unsigned char *bytes = jt_get_bytes(in, length);
    if (bytes)
        memcpy(name, bytes, length);
    in->bad |= strlen(name) != length || !jt_text_is_name(name);
}

/* Checks the envelope, which is the same in every version, and gives the payload. */
static int read_envelope(struct jt_record_stream *stream, struct jt_record *record, struct jt_wire *payload,
                         struct jt_error *err)
{
    enum { ALWAYS_CHECKED = 256, WASTE_PER_BYTE = 4, WASTE_AT_FIRST = 4 * JT_RECORD_MAX };
    struct jt_wire in = { .at = record->bytes, .end = record->bytes + (stream->size - stream->at) };
    const unsigned char *magic = jt_get_bytes(&in, MAGIC_SIZE);
    if (!magic || memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
        return jt_fail(err, EINVAL, "not a jobtally record");
    jt_get_fixed(&in, 1);
    size_t length = jt_get_fixed(&in, LENGTH_SIZE);
    if (length > JT_RECORD_MAX - HEAD_SIZE - CHECKSUM_SIZE)
        return jt_fail(err, EINVAL, "the record is larger than the limit of %zu bytes", JT_RECORD_MAX);
    const unsigned char *start = jt_get_bytes(&in, length);
    record->checksum = (uint32_t)jt_get_fixed(&in, CHECKSUM_SIZE);
    if (in.bad)
        return jt_fail(err, EINVAL, "the record is cut short");
    if (length > ALWAYS_CHECKED && stream->wasted + length > WASTE_AT_FIRST + WASTE_PER_BYTE * stream->at)
        return jt_fail(err, EINVAL, "the record follows too many damaged ones to be checked");
    if (record->checksum != checksum(magic, HEAD_SIZE + length)) {
        stream->wasted += length;
        return jt_fail(err, EINVAL, "the record is damaged: its checksum is wrong");
    }
    record->size = HEAD_SIZE + length + CHECKSUM_SIZE;
    *payload = (struct jt_wire){ .at = start, .end = start + length };
    return 0;
}

int jt_record_next(struct jt_record_stream *stream, struct jt_record *record, struct jt_error *err)
{
    const unsigned char *start = (const unsigned char *)stream->bytes + stream->at;
    size_t size = stream->size - stream->at;
    struct jt_wire in;
    *record = (struct jt_record){ .bytes = start };
    if (read_envelope(stream, record, &in, err) < 0) {
        const unsigned char *next = size ? memmem(start + 1, size - 1, MAGIC, MAGIC_SIZE) : NULL;
        record->size = next ? (size_t)(next - start) : size;
        stream->at += record->size;
        return -1;
    }
    stream->at += record->size;
    unsigned version = start[MAGIC_SIZE], type = (unsigned)jt_get_fixed(&in, 1);
    if (version != VERSION || (type != JT_RECORD_CHUNK && type != JT_RECORD_EVENT && type != JT_RECORD_SEGMENT))
        return jt_fail(err, ENOTSUP, "a record of version %u, type %u needs a newer jobtally", version, type);
    record->type = type;
    record->subject.self = jt_get_varint(&in, 1);
    get_name(&in, record->subject.cluster);
    get_name(&in, record->subject.raw_id);
    get_name(&in, record->subject.host);
    in.bad |= strpbrk(record->subject.host, "[]") != NULL; /* it must read as itself in a host list */
    record->subject.token = jt_get_fixed(&in, 8);
    record->at = (int64_t)jt_get_varint(&in, JT_TIME_MAX);
    record->body = in.at;
    record->body_size = (size_t)(in.end - in.at);
    return in.bad ? jt_fail(err, EINVAL, "the record's cluster, job, host or time is malformed") : 0;
}

int jt_record_read(const void *bytes, size_t size, struct jt_record *record, struct jt_error *err)
{
    return jt_record_next(&(struct jt_record_stream){ bytes, size }, record, err);
}
