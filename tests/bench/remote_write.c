/* Turns records on standard input into requests of Prometheus's remote write, each led by its size in 4 bytes. A
 * chunk's column becomes one series with all of its samples, so the peer gets them in the same groups as ingest.
 * At the end come a size of 0 and, in 8 bytes, the number of samples. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"
#include "record/chunk.h"
#include "record/wire.h"

enum { REQUEST_SIZE = 1 << 20, READ_SIZE = 1 << 20 };
/* Protobuf's keys: a field's number times 8, plus its form. */
enum { FIRST_BYTES = 10, SECOND_BYTES = 18, FIRST_DOUBLE = 9, SECOND_VARINT = 16 };

static void put_bytes(struct jt_buffer *out, unsigned key, const char *bytes, size_t size)
{
    jt_put_varint(out, key);
    jt_put_varint(out, size);
    jt_buffer_add(out, bytes, size);
}

static void put_label(struct jt_buffer *out, const char *name, const char *value)
{
    jt_put_varint(out, FIRST_BYTES);
    jt_put_varint(out, 4 + strlen(name) + strlen(value)); /* both are under 128 bytes */
    put_bytes(out, FIRST_BYTES, name, strlen(name));
    put_bytes(out, SECOND_BYTES, value, strlen(value));
}

static void put_series(struct jt_buffer *request, const struct jt_subject *subject, const struct jt_column *column)
{
    static struct jt_buffer series, sample;
    char name[16], device[16];
    snprintf(name, sizeof name, "m%u", column->metric);
    snprintf(device, sizeof device, "%u", column->device);
    series.size = 0;
    put_label(&series, "__name__", name);
    put_label(&series, "device", device);
    put_label(&series, "host", subject->host);
    put_label(&series, "job", subject->raw_id);
    for (size_t i = 0; i < column->count; i++) {
        double value = (double)column->points[i].value;
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        sample.size = 0;
        jt_put_varint(&sample, FIRST_DOUBLE);
        jt_put_fixed(&sample, bits, sizeof bits);
        jt_put_varint(&sample, SECOND_VARINT);
        jt_put_varint(&sample, (uint64_t)column->points[i].at);
        put_bytes(&series, SECOND_BYTES, sample.data, sample.size);
    }
    put_bytes(request, FIRST_BYTES, series.data, series.size);
}

/* As one literal of Snappy's, which is the cheapest for the peer to unpack. */
static void send_request(struct jt_buffer *request)
{
    enum { LITERAL_WITH_4_BYTES_OF_LENGTH = 63 << 2 };
    struct jt_buffer head = { 0 }, frame = { 0 };
    jt_put_varint(&head, request->size);
    jt_put_fixed(&head, LITERAL_WITH_4_BYTES_OF_LENGTH, 1);
    jt_put_fixed(&head, request->size - 1, 4);
    jt_put_fixed(&frame, head.size + request->size, 4);
    jt_buffer_add(&frame, head.data, head.size);
    if (fwrite(frame.data, frame.size, 1, stdout) != 1 || fwrite(request->data, request->size, 1, stdout) != 1)
        exit(JT_EXIT_FAILED);
    request->size = 0;
    jt_buffer_free(&head);
    jt_buffer_free(&frame);
}

int main(void)
{
    static char input[READ_SIZE + JT_RECORD_MAX];
    struct jt_buffer request = { 0 };
    struct jt_record record;
    struct jt_error err;
    uint64_t samples = 0;
    for (size_t size = 0, at = 0; (size += fread(input + size, 1, sizeof input - size, stdin)); size -= at) {
        for (at = 0; at < size && at < READ_SIZE; at += record.size) {
            struct jt_series series = { 0 };
            if (jt_record_read(input + at, size - at, &record, &err) < 0 ||
                (record.type == JT_RECORD_CHUNK && jt_chunk_read(&record, &series, &err) < 0)) {
                jt_log_error(&err);
                exit(JT_EXIT_FAILED);
            }
            for (size_t c = 0; c < series.count; c++) {
                put_series(&request, &record.subject, &series.columns[c]);
                samples += series.columns[c].count;
            }
            jt_series_free(&series);
            if (request.size >= REQUEST_SIZE)
                send_request(&request);
        }
        memmove(input, input + at, size - at);
    }
    if (request.size)
        send_request(&request);
    jt_put_fixed(&request, 0, 4);
    jt_put_fixed(&request, samples, 8);
    bool written = fwrite(request.data, request.size, 1, stdout) == 1;
    jt_buffer_free(&request);
    return !written || fflush(stdout) ? JT_EXIT_FAILED : JT_EXIT_DONE;
}
