#include "model/segment/sample_cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/segment.h"
#include "record/chunk.h"

/* In points, of 16 bytes. Chunks beyond the first limit are packed; beyond the second, decoded columns are dropped.
 */
enum { LOOSE_MAX = 1 << 19, DECODED_MAX = 1 << 18, HURRIED_LOOSE_MAX = 1 << 22 };

struct packed {
    unsigned char *body;
    size_t size;
    uint32_t checksum;
    int64_t at;
    bool downsampled;
    struct jt_segment segment; /* open only while its shelf is in use: a directory takes more room than its bytes */
};

/* The samples of one observation. */
struct shelf {
    struct jt_series_source source; /* first, so that it leads back here */
    struct jt_sample_cache *cache;
    struct shelf *before;
    struct jt_series outline; /* the columns that the observation borrows */
    struct packed *packed;
    size_t packed_count;
    struct jt_series loose; /* from chunks */
    size_t loose_points, decoded_points;
};

struct jt_sample_cache {
    struct shelf *last;
    size_t loose_points;
    atomic_size_t decoded_points;
    bool hurried, shared;
    atomic_flag failed;
    struct jt_error failure; /* the first */
};

struct jt_sample_cache *jt_sample_cache_new(void)
{
    return jt_alloc(1, sizeof(struct jt_sample_cache));
}

void jt_sample_cache_hurry(struct jt_sample_cache *cache)
{
    cache->hurried = true;
}

void jt_sample_cache_share(struct jt_sample_cache *cache)
{
    cache->shared = true;
}

static void note_failure(struct jt_sample_cache *cache, const struct jt_error *err)
{
    if (!atomic_flag_test_and_set(&cache->failed))
        cache->failure = *err;
}

static void unload(struct jt_series_source *source)
{
    struct shelf *shelf = (struct shelf *)source;
    for (size_t c = 0; c < shelf->outline.count; c++) {
        struct jt_column *column = &shelf->outline.columns[c];
        free(column->points);
        column->points = NULL;
        column->count = 0;
    }
    for (size_t i = 0; i < shelf->packed_count; i++)
        jt_segment_close(&shelf->packed[i].segment);
    shelf->cache->decoded_points -= shelf->decoded_points;
    shelf->decoded_points = 0;
}

static int open_packed(struct packed *packed, struct jt_error *err)
{
    struct jt_record record = { .at = packed->at, .body = packed->body, .body_size = packed->size };
    return packed->segment.columns ? 0 : jt_segment_open(&packed->segment, &record, err);
}

/* NULL if the segment lacks the column, or is of the other kind. */
static const struct jt_segment_column *part_in(struct shelf *shelf, struct packed *packed, bool downsampled,
                                               const struct jt_column *column)
{
    struct jt_error err;
    if (packed->downsampled != downsampled)
        return NULL;
    if (open_packed(packed, &err) == 0)
        return jt_segment_find(&packed->segment, column->metric, column->device);
    note_failure(shelf->cache, &err);
    return NULL;
}

/* Fills an empty column with what the segments of one kind have of it. */
static void decode_packed(struct shelf *shelf, bool downsampled, struct jt_column *column)
{
    struct jt_error err;
    size_t all = 0;
    for (size_t i = 0; i < shelf->packed_count; i++) {
        const struct jt_segment_column *part = part_in(shelf, &shelf->packed[i], downsampled, column);
        all += part ? part->count : 0;
    }
    if (!all)
        return;
    jt_column_extend(column, all); /* at once, so that no point is copied */
    column->count = 0;
    for (size_t i = 0; i < shelf->packed_count; i++) {
        const struct jt_segment_column *part = part_in(shelf, &shelf->packed[i], downsampled, column);
        size_t before = column->count;
        if (part && jt_segment_decode(&shelf->packed[i].segment, part, column->points + before, &err) < 0)
            note_failure(shelf->cache, &err);
        else if (part)
            column->count += part->count;
        jt_column_merge(column, before, downsampled);
    }
}

static void add_points(struct jt_column *column, const struct jt_column *more, bool first_wins)
{
    size_t before = column->count;
    if (more && more->count)
        memcpy(jt_column_extend(column, more->count), more->points, more->count * sizeof *more->points);
    jt_column_merge(column, before, first_wins);
}

static void load(struct jt_series_source *source, struct jt_column *column)
{
    struct shelf *shelf = (struct shelf *)source;
    struct jt_sample_cache *cache = shelf->cache;
    if (!cache->shared && !shelf->decoded_points && cache->decoded_points > DECODED_MAX)
        for (struct shelf *other = cache->last; other; other = other->before)
            if (other->decoded_points)
                unload(&other->source);
    decode_packed(shelf, true, column);
    struct jt_column rest = { column->metric, column->device }, *full = column->count ? &rest : column;
    decode_packed(shelf, false, full);
    add_points(full, jt_series_find(&shelf->loose, column->metric, column->device), false);
    add_points(column, &rest, true);
    free(rest.points);
    if (!column->count) /* after a failure, which jt_sample_cache_check tells of */
        *jt_column_extend(column, 1) = (struct jt_point){ column->last_at, 0 };
    shelf->decoded_points += column->count;
    cache->decoded_points += column->count;
}

static struct shelf *shelf_of(struct jt_sample_cache *cache, struct jt_observation *observation)
{
    if (!observation->series.source) {
        struct shelf *shelf = jt_alloc(1, sizeof *shelf);
        *shelf = (struct shelf){ { load, unload, JT_UNKNOWN, JT_UNKNOWN }, cache, cache->last };
        cache->last = shelf;
        observation->series.source = &shelf->source;
    }
    return (struct shelf *)observation->series.source;
}

static void note_column(struct shelf *shelf, unsigned metric, unsigned device, int64_t last_at, int64_t highest)
{
    struct jt_column *column = jt_series_column(&shelf->outline, metric, device);
    column->last_at = jt_max(column->last_at, last_at);
    column->highest = jt_max(column->highest, highest);
    shelf->source.last_at = jt_max(shelf->source.last_at, last_at);
}

static int add_segment(struct shelf *shelf, const struct jt_record *record, struct jt_error *err)
{
    struct jt_segment segment;
    int result = jt_segment_open(&segment, record, err);
    if (result == 0) {
        unsigned char *body = memcpy(jt_resize(NULL, record->body_size), record->body, record->body_size);
        *JT_PUSH(shelf->packed, shelf->packed_count) =
            (struct packed){ body, record->body_size, record->checksum, record->at, segment.downsampled };
        shelf->source.first_at = jt_min(shelf->source.first_at, segment.first_at);
        for (const struct jt_segment_column *c = segment.columns; c < segment.columns + segment.column_count; c++)
            note_column(shelf, c->metric, c->device, c->last_at, c->highest);
    }
    jt_segment_close(&segment);
    return result;
}

static void pack_loose(struct shelf *shelf, const struct jt_subject *subject)
{
    struct jt_buffer records = { 0 };
    struct jt_record record;
    struct jt_error err;
    /* A node's last hour is not worth compressing. After a backlog, the whole job is in chunks. */
    struct jt_segment_options options = { .uncompressed = shelf->loose_points < LOOSE_MAX / 8 };
    jt_segment_write(&records, subject, &shelf->loose, options);
    for (size_t at = 0; at < records.size; at += record.size)
        if (jt_record_read(records.data + at, records.size - at, &record, &err) < 0 ||
            add_segment(shelf, &record, &err) < 0)
            note_failure(shelf->cache, &err);
    jt_buffer_free(&records);
    jt_series_free(&shelf->loose);
    shelf->cache->loose_points -= shelf->loose_points;
    shelf->loose_points = 0;
}

static int by_time(const void *left, const void *right)
{
    const struct packed *a = left, *b = right;
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->checksum, b->checksum);
}

/* Brings the observation's columns up to date with its shelf. */
static void put_in_order(struct jt_observation *observation)
{
    struct shelf *shelf = (struct shelf *)observation->series.source;
    jt_series_sort(&shelf->loose);
    shelf->cache->loose_points -= shelf->loose_points;
    shelf->loose_points = 0;
    for (size_t c = 0; c < shelf->loose.count; c++) {
        const struct jt_column *column = &shelf->loose.columns[c];
        int64_t highest = 0;
        for (size_t i = 0; i < column->count; i++)
            highest = jt_max(highest, column->points[i].value);
        note_column(shelf, column->metric, column->device, column->points[column->count - 1].at, highest);
        shelf->source.first_at = jt_min(shelf->source.first_at, column->points[0].at);
        shelf->loose_points += column->count;
    }
    shelf->cache->loose_points += shelf->loose_points;
    if (shelf->cache->loose_points > (shelf->cache->hurried ? HURRIED_LOOSE_MAX : LOOSE_MAX))
        pack_loose(shelf, &observation->subject);
    JT_SORT(shelf->packed, shelf->packed_count, by_time);
    bool downsampled = false;
    for (size_t i = 0; i < shelf->packed_count; i++)
        downsampled |= shelf->packed[i].downsampled;
    for (size_t c = 0; downsampled && c < shelf->outline.count; c++)
        shelf->outline.columns[c].highest = JT_UNKNOWN; /* it may be of a value that does not count */
    observation->series =
        (struct jt_series){ shelf->outline.columns, shelf->outline.count, .source = &shelf->source };
}

/* So that a bad chunk leaves no observation without a time. */
static int check_if_first(const struct jt_observations *list, size_t open, const struct jt_record *record,
                          struct jt_error *err)
{
    bool follows = open != SIZE_MAX && list->items[open].subject.token == record->subject.token &&
                   strcmp(list->items[open].subject.host, record->subject.host) == 0;
    return follows || record->type != JT_RECORD_CHUNK ? 0 : jt_chunk_read(record, NULL, err);
}

int jt_sample_cache_add(struct jt_sample_cache *cache, struct jt_observations *list, const void *bytes, size_t size,
                        struct jt_error *err)
{
    struct jt_record record;
    struct jt_error later;
    size_t open = SIZE_MAX; /* the observation whose shelf is not in order */
    int result = 0;
    for (size_t at = 0; at < size; at += record.size) {
        struct jt_error *report = result < 0 ? &later : err;
        int status = jt_record_read((const char *)bytes + at, size - at, &record, report);
        if (status == 0 && record.type == JT_RECORD_EVENT) {
            status = jt_observations_add_all(list, record.bytes, record.size, report);
        } else if (status == 0 && (status = check_if_first(list, open, &record, report)) == 0) {
            struct jt_observation *observation = jt_observation_of(list, &record.subject);
            struct shelf *shelf = shelf_of(cache, observation);
            if (open != SIZE_MAX && &list->items[open] != observation)
                put_in_order(&list->items[open]);
            open = (size_t)(observation - list->items);
            status = record.type == JT_RECORD_CHUNK ? jt_chunk_read(&record, &shelf->loose, report)
                                                    : add_segment(shelf, &record, report);
        }
        if (status < 0)
            result = jt_wrap(report, "byte %zu", at);
    }
    if (open != SIZE_MAX)
        put_in_order(&list->items[open]);
    return result;
}

int jt_sample_cache_check(const struct jt_sample_cache *cache, struct jt_error *err)
{
    if (!cache->failure.errnum)
        return 0;
    *err = cache->failure;
    return -1;
}

void jt_sample_cache_free(struct jt_sample_cache *cache)
{
    while (cache && cache->last) {
        struct shelf *shelf = cache->last;
        cache->last = shelf->before;
        unload(&shelf->source);
        for (size_t i = 0; i < shelf->packed_count; i++)
            free(shelf->packed[i].body);
        free(shelf->packed);
        jt_series_free(&shelf->loose);
        jt_series_free(&shelf->outline);
        free(shelf);
    }
    free(cache);
}
