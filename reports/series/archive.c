#include "reports/series/archive.h"

#include <stdlib.h>
#include <string.h>

#include "common/chunk.h"
#include "common/memory.h"
#include "common/number.h"

/* The chunks of one observation. */
struct jt_shelf {
    struct jt_subject subject;
    struct chunk {
        int64_t at;
        const unsigned char *bytes, *body;
        size_t size, body_size;
    } * chunks;
    size_t count;
};

/* From the end, since one observation's records mostly lie together. */
static struct jt_shelf *shelf_of(const struct jt_archive *archive, const struct jt_subject *subject)
{
    for (size_t i = archive->shelf_count; i-- > 0;) {
        struct jt_shelf *shelf = &archive->shelves[i];
        if (shelf->subject.token == subject->token && strcmp(shelf->subject.host, subject->host) == 0)
            return shelf;
    }
    return NULL;
}

static int by_time(const void *a, const void *b)
{
    return jt_compare(((const struct chunk *)a)->at, ((const struct chunk *)b)->at);
}

void jt_archive_open(struct jt_archive *archive, const struct jt_buffer *records)
{
    struct jt_record record;
    struct jt_error skipped;
    *archive = (struct jt_archive){ 0 };
    for (size_t at = 0; at < records->size; at += record.size) {
        if (jt_record_read(records->data + at, records->size - at, &record, &skipped) < 0)
            continue;
        if (record.type != JT_RECORD_CHUNK) {
            jt_observations_add_all(&archive->outlines, record.bytes, record.size, &skipped);
            continue;
        }
        struct jt_shelf *shelf = shelf_of(archive, &record.subject);
        if (!shelf) {
            shelf = JT_PUSH(archive->shelves, archive->shelf_count);
            shelf->subject = record.subject;
        }
        *JT_PUSH(shelf->chunks, shelf->count) =
            (struct chunk){ record.at, record.bytes, record.body, record.size, record.body_size };
    }
    for (size_t i = 0; i < archive->shelf_count; i++) {
        const struct jt_shelf *shelf = &archive->shelves[i];
        const struct chunk *first = shelf->chunks, *last = first + shelf->count - 1;
        JT_SORT(shelf->chunks, shelf->count, by_time);
        jt_observations_add_all(&archive->outlines, first->bytes, first->size, &skipped);
        jt_observations_add_all(&archive->outlines, last->bytes, last->size, &skipped);
    }
    jt_observations_settle(&archive->outlines);
}

static bool is_in_order(const struct jt_series *series)
{
    for (size_t c = 0; c < series->count; c++)
        for (size_t i = 1; i < series->columns[c].count; i++)
            if (series->columns[c].points[i].at <= series->columns[c].points[i - 1].at)
                return false;
    return true;
}

struct jt_observation jt_archive_load(const struct jt_archive *archive, const struct jt_observation *outline)
{
    const struct jt_shelf *shelf = shelf_of(archive, &outline->subject);
    struct jt_observation whole = *outline;
    struct jt_record record = { JT_RECORD_CHUNK };
    struct jt_error skipped;
    whole.series = (struct jt_series){ 0 };
    for (size_t i = 0; shelf && i < shelf->count; i++) {
        record.at = shelf->chunks[i].at;
        record.body = shelf->chunks[i].body;
        record.body_size = shelf->chunks[i].body_size;
        jt_chunk_read(&record, &whole.series, &skipped);
    }
    if (!is_in_order(&whole.series))
        jt_series_settle(&whole.series);
    return whole;
}

void jt_archive_close(struct jt_archive *archive)
{
    for (size_t i = 0; i < archive->shelf_count; i++)
        free(archive->shelves[i].chunks);
    free(archive->shelves);
    jt_observations_free(&archive->outlines);
}
