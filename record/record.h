/* record.h: the self-contained, checksummed unit that travels from a node to the database. Spool files and
 * Kafka messages are records laid end to end. docs/internals/formats.md gives the bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define JT_RECORD_MAX ((size_t)512 * 1024) /* below the 1 MB that Kafka allows a message by default */

/* What a collector that posts records agrees on with ingest. */
#define JT_POST_PATH "/v1/records"
#define JT_POST_MAX JT_RECORD_MAX      /* bytes in a body */
#define JT_POST_RECEIPT "stored_bytes" /* the answer's key for the size of the body, once that is committed */

/* No node sends a segment: it is how the database, and an export of it, holds chunks that were merged. */
enum jt_record_type { JT_RECORD_CHUNK = 1, JT_RECORD_EVENT = 2, JT_RECORD_SEGMENT = 128 };

/* Self runs of this cluster enter the ledger: no scheduler charges for them. */
#define JT_LOCAL_CLUSTER "local"

/* Whom a record is about: one job on one host, for as long as one set of counters lives. */
struct jt_subject {
    bool self; /* from `jobtally run`, not from a scheduler's job */
    char cluster[JT_NAME_MAX + 1], raw_id[JT_NAME_MAX + 1], host[JT_NAME_MAX + 1];
    uint64_t token; /* tells apart the sets of counters of that job on that host */
};
void jt_subject_set(struct jt_subject *subject, const char *cluster, const char *raw_id, const char *host);

struct jt_record {
    enum jt_record_type type;
    struct jt_subject subject;
    int64_t at; /* of the event, or of the first sample */
    uint32_t checksum;
    const unsigned char *body, *bytes; /* borrowed from what was read; bytes is the whole record */
    size_t body_size, size;
};

void jt_record_write(struct jt_buffer *out, enum jt_record_type type, const struct jt_subject *subject, int64_t at,
                     const struct jt_buffer *body);

/* Reads the record at the start of bytes. On failure, record->bytes and record->size cover the bad bytes
 * up to the next thing that looks like a record, so that the caller can set it aside and go on. */
int jt_record_read(const void *bytes, size_t size, struct jt_record *record, struct jt_error *err);

/* Records laid end to end, with any damage between them. It starts as { bytes, size }. */
struct jt_record_stream {
    const void *bytes;
    size_t size;
    size_t at;     /* of the next record; the stream has ended when this reaches size */
    size_t wasted; /* bytes that were checksummed in vain */
};
/* As jt_record_read, and moves on. False heads can each claim the same half megabyte, so once checking them has
 * cost several times the stream's length, long records count as damage. The time is therefore linear. */
int jt_record_next(struct jt_record_stream *stream, struct jt_record *record, struct jt_error *err);
