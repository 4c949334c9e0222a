#include "model/segment/sample_cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/segment.h"
#include "record/chunk.h"

/* In points of 16 bytes. Chunks beyond their limit are packed into segments, and decoded columns are freed. */
enum { CHUNK_POINTS_MAX = 1 << 19, DECODED_MAX = 1 << 18, SHARED_CHUNK_POINTS_MAX = 1 << 22 };

struct packed {
    unsigned char *body;
    size_t size;
    uint32_t checksum;
    int64_t at;
    bool downsampled;
    struct jt_segment segment; /* open only while in use, since its directory is larger than its bytes */
};

/* The samples of one observation. */
struct entry {
    struct jt_series_source source; /* first, so that it can be cast to the entry */
    struct jt_sample_cache *cache;
    struct entry *before;
    struct jt_series lent; /* the columns that the observation borrows */
    struct packed *packed;
    size_t packed_count;
    struct jt_series chunks;
    size_t chunk_points, decoded_points;
};

struct jt_sample_cache {
    struct entry *last;
    size_t chunk_points;
    atomic_size_t decoded_points;
    bool shared;
    atomic_flag failed;
    struct jt_error failure; /* the first */
};

struct jt_sample_cache *jt_sample_cache_new(void)
{
    return jt_alloc(1, sizeof(struct jt_sample_cache));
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
    struct entry *entry = (struct entry *)source;
    for (size_t c = 0; c < entry->lent.count; c++) {
        struct jt_column *column = &entry->lent.columns[c];
        free(column->points);
        column->points = NULL;
        column->count = 0;
    }
    for (size_t i = 0; i < entry->packed_count; i++)
        jt_segment_free(&entry->packed[i].segment);
    entry->cache->decoded_points -= entry->decoded_points;
    entry->decoded_points = 0;
}

static int open_packed(struct packed *packed, struct jt_error *err)
{
    struct jt_record record = { .at = packed->at, .body = packed->body, .body_size = packed->size };
    return packed->segment.columns ? 0 : jt_segment_open(&packed->segment, &record, err);
}

/* NULL if the segment lacks the column, or is of the other kind. */
static const struct jt_segment_column *part_in(struct entry *entry, struct packed *packed, bool downsampled,
                                               const struct jt_column *column)
{
    struct jt_error err;
    if (packed->downsampled != downsampled)
        return NULL;
    if (open_packed(packed, &err) == 0)
        return jt_segment_find(&packed->segment, column->metric, column->device);
    note_failure(entry->cache, &err);
    return NULL;
}

/* Fills an empty column with what the segments of one kind have of it. */
static void decode_packed(struct entry *entry, bool downsampled, struct jt_column *column)
{
    struct jt_error err;
    size_t all = 0;
    for (size_t i = 0; i < entry->packed_count; i++) {
        const struct jt_segment_column *part = part_in(entry, &entry->packed[i], downsampled, column);
        all += part ? part->count : 0;
    }
    if (!all)
        return;
    jt_column_extend(column, all); /* at once, so that no point is copied */
    column->count = 0;
    for (size_t i = 0; i < entry->packed_count; i++) {
        const struct jt_segment_column *part = part_in(entry, &entry->packed[i], downsampled, column);
        size_t before = column->count;
        if (part && jt_segment_decode(&entry->packed[i].segment, part, column->points + before, &err) < 0)
            note_failure(entry->cache, &err);
        else if (part)
            column->count += part->count;
        jt_column_merge(column, before, downsampled);
    }
}

static void load(struct jt_series_source *source, struct jt_column *column)
{
    struct entry *entry = (struct entry *)source;
    struct jt_sample_cache *cache = entry->cache;
    if (!cache->shared && !entry->decoded_points && cache->decoded_points > DECODED_MAX)
        for (struct entry *other = cache->last; other; other = other->before)
            if (other->decoded_points)
                unload(&other->source);
    decode_packed(entry, true, column);
    /* Downsampled values take precedence, so if there are any, the others are gathered apart. */
    struct jt_column others = { column->metric, column->device };
    struct jt_column *full = column->count ? &others : column;
    decode_packed(entry, false, full);
    jt_column_add(full, jt_series_find(&entry->chunks, column->metric, column->device), false);
    jt_column_add(column, &others, true);
    free(others.points);
    if (!column->count) /* after a failure, which jt_sample_cache_check reports */
        *jt_column_extend(column, 1) = (struct jt_point){ column->last_at, 0 };
    entry->decoded_points += column->count;
    cache->decoded_points += column->count;
}

static struct entry *entry_of(struct jt_sample_cache *cache, struct jt_observation *observation)
{
    if (!observation->series.source) {
        struct entry *entry = jt_alloc(1, sizeof *entry);
        *entry = (struct entry){ { load, unload, JT_UNKNOWN, JT_UNKNOWN }, cache, cache->last };
        cache->last = entry;
        observation->series.source = &entry->source;
    }
    return (struct entry *)observation->series.source;
}

static void note_column(struct entry *entry, unsigned metric, unsigned device, int64_t last_at, int64_t highest)
{
    struct jt_column *column = jt_series_column(&entry->lent, metric, device);
    column->last_at = jt_max(column->last_at, last_at);
    column->highest = jt_max(column->highest, highest);
    entry->source.last_at = jt_max(entry->source.last_at, last_at);
}

static int add_segment(struct entry *entry, const struct jt_record *record, struct jt_error *err)
{
    jt_auto(jt_segment) segment = { 0 };
    if (jt_segment_open(&segment, record, err) < 0)
        return -1;
    unsigned char *body = memcpy(jt_resize(NULL, record->body_size), record->body, record->body_size);
    *JT_PUSH(entry->packed, entry->packed_count) =
        (struct packed){ body, record->body_size, record->checksum, record->at, segment.downsampled };
    entry->source.first_at = jt_min(entry->source.first_at, segment.first_at);
    for (const struct jt_segment_column *c = segment.columns; c < segment.columns + segment.column_count; c++)
        note_column(entry, c->metric, c->device, c->last_at, c->highest);
    return 0;
}

static void pack_chunks(struct entry *entry, const struct jt_subject *subject)
{
    jt_auto(jt_buffer) records = { 0 };
    struct jt_record record;
    struct jt_error err;
    /* A node's last hour is not worth compressing. After a backlog, the whole job is in chunks. */
    struct jt_segment_options options = { .uncompressed = entry->chunk_points < CHUNK_POINTS_MAX / 8 };
    jt_segment_write(&records, subject, &entry->chunks, options);
    for (size_t at = 0; at < records.size; at += record.size)
        if (jt_record_read(records.data + at, records.size - at, &record, &err) < 0 ||
            add_segment(entry, &record, &err) < 0)
            note_failure(entry->cache, &err);
    jt_series_free(&entry->chunks);
    entry->cache->chunk_points -= entry->chunk_points;
    entry->chunk_points = 0;
}

static int by_time(const void *left, const void *right)
{
    const struct packed *a = left, *b = right;
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->checksum, b->checksum);
}

/* Brings the observation's columns up to date with its entry. */
static void update_columns(struct jt_observation *observation)
{
    struct entry *entry = (struct entry *)observation->series.source;
    jt_series_sort(&entry->chunks);
    entry->cache->chunk_points -= entry->chunk_points;
    entry->chunk_points = 0;
    for (size_t c = 0; c < entry->chunks.count; c++) {
        const struct jt_column *column = &entry->chunks.columns[c];
        int64_t highest = 0;
        for (size_t i = 0; i < column->count; i++)
            highest = jt_max(highest, column->points[i].value);
        note_column(entry, column->metric, column->device, column->points[column->count - 1].at, highest);
        entry->source.first_at = jt_min(entry->source.first_at, column->points[0].at);
        entry->chunk_points += column->count;
    }
    entry->cache->chunk_points += entry->chunk_points;
    if (entry->cache->chunk_points > (entry->cache->shared ? SHARED_CHUNK_POINTS_MAX : CHUNK_POINTS_MAX))
        pack_chunks(entry, &observation->subject);
    JT_SORT(entry->packed, entry->packed_count, by_time);
    bool downsampled = false;
    for (size_t i = 0; i < entry->packed_count; i++)
        downsampled |= entry->packed[i].downsampled;
    for (size_t c = 0; downsampled && c < entry->lent.count; c++)
        entry->lent.columns[c].highest = JT_UNKNOWN; /* it may be a repeat that a downsampled value overrides */
    observation->series = (struct jt_series){ entry->lent.columns, entry->lent.count, .source = &entry->source };
}

/* *current is the place of the observation whose columns are not up to date, or SIZE_MAX. */
static int add_record(struct jt_sample_cache *cache, struct jt_observations *list, const struct jt_record *record,
                      size_t *current, struct jt_error *err)
{
    if (record->type == JT_RECORD_EVENT)
        return jt_observations_add(list, record, err);
    /* The first chunk is checked beforehand, so that a bad one leaves no observation without a time. */
    bool follows = *current != SIZE_MAX && list->items[*current].subject.token == record->subject.token &&
                   strcmp(list->items[*current].subject.host, record->subject.host) == 0;
    if (!follows && record->type == JT_RECORD_CHUNK && jt_chunk_read(record, NULL, err) < 0)
        return -1;
    struct jt_observation *observation = jt_observation_of(list, &record->subject);
    struct entry *entry = entry_of(cache, observation);
    if (*current != SIZE_MAX && &list->items[*current] != observation)
        update_columns(&list->items[*current]);
    *current = (size_t)(observation - list->items);
    if (record->type == JT_RECORD_CHUNK)
        return jt_chunk_read(record, &entry->chunks, err);
    return add_segment(entry, record, err);
}

int jt_sample_cache_add(struct jt_sample_cache *cache, struct jt_observations *list, const void *bytes, size_t size,
                        struct jt_error *err)
{
    struct jt_record record;
    struct jt_error later;
    size_t current = SIZE_MAX;
    int result = 0;
    for (size_t at = 0; at < size; at += record.size) {
        struct jt_error *report = result < 0 ? &later : err;
        if (jt_record_read((const char *)bytes + at, size - at, &record, report) < 0 ||
            add_record(cache, list, &record, &current, report) < 0)
            result = jt_wrap(report, "byte %zu", at);
    }
    if (current != SIZE_MAX)
        update_columns(&list->items[current]);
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
        struct entry *entry = cache->last;
        cache->last = entry->before;
        unload(&entry->source);
        for (size_t i = 0; i < entry->packed_count; i++)
            free(entry->packed[i].body);
        free(entry->packed);
        jt_series_free(&entry->chunks);
        jt_series_free(&entry->lent);
        free(entry);
    }
    free(cache);
}
