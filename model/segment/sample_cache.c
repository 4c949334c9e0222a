#include "model/segment/sample_cache.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/segment.h"
#include "record/chunk.h"
#include "record/metrics.h"

/* In points of 16 bytes. Chunks beyond their limit are packed into segments, and decoded columns are freed. */
enum { CHUNK_POINTS_MAX = 1 << 19, SHARED_CHUNK_POINTS_MAX = 1 << 22, DECODED_MAX = 1 << 18 };
enum { RECENT_COLUMNS = 4, POINTS_PER_OPEN_COLUMN = 16, UNCOMPRESSED_MAX = 4 << 20 };

struct packed {
    unsigned char *body;
    size_t size;
    uint32_t checksum;
    int64_t at;
    bool downsampled;
    struct jt_segment *segment; /* open only while in use, since its directory is larger than its bytes */
};

/* The samples of one observation. */
struct entry {
    struct jt_series_source source; /* first, so that it can be cast to the entry */
    struct jt_sample_cache *cache;
    struct jt_series lent; /* the columns that the observation borrows */
    struct packed *packed;
    size_t packed_count;
    bool in_order, downsampled;
    struct jt_series chunks; /* packing leaves its columns empty */
    bool has_chunks;
    struct jt_observation_size size, counted; /* counted is the part that is in the job's size */
    size_t decoded_points, open_points;       /* the second is what its open segments take, in points */
    struct jt_column *recent[RECENT_COLUMNS]; /* the latest first */
};

struct jt_sample_cache {
    GPtrArray *entries;
    GPtrArray *unpacked; /* the entries that have chunks */
    GHashTable *hosts;
    int64_t chunk_points, chunk_points_max, uncompressed_bytes;
    struct jt_job_size size;
    const struct jt_limits *limits; /* NULL until a record says whose job it is */
    enum jt_wanted wants;
    atomic_size_t decoded_points;
    GMutex mutex;            /* guards the members below */
    GHashTable *in_use;      /* from each thread to the entry that it last looked at */
    struct jt_error failure; /* the first */
};

static void note_failure(struct jt_sample_cache *cache, const struct jt_error *err)
{
    g_mutex_lock(&cache->mutex);
    if (!cache->failure.errnum)
        cache->failure = *err;
    g_mutex_unlock(&cache->mutex);
}

/* Decoding. */

static void unload_column(struct entry *entry, struct jt_column *column)
{
    entry->decoded_points -= column->count;
    entry->cache->decoded_points -= column->count;
    g_clear_pointer(&column->points, free);
    column->count = 0;
}

static void unload(struct jt_series_source *source)
{
    struct entry *entry = (struct entry *)source;
    for (size_t c = 0; entry->decoded_points && c < entry->lent.count; c++)
        if (entry->lent.columns[c].points)
            unload_column(entry, &entry->lent.columns[c]);
    for (size_t i = 0; i < entry->packed_count; i++) {
        if (entry->packed[i].segment)
            jt_segment_free(entry->packed[i].segment);
        g_clear_pointer(&entry->packed[i].segment, free);
    }
    entry->cache->decoded_points -= entry->open_points;
    entry->open_points = 0;
}

/* NULL if the segment lacks the column, or is of the other kind. */
static const struct jt_segment_column *part_in(struct packed *packed, bool downsampled,
                                               const struct jt_column *column)
{
    if (packed->downsampled != downsampled)
        return NULL;
    if (!packed->segment) {
        struct jt_record record = { .at = packed->at, .body = packed->body, .body_size = packed->size };
        struct jt_error opened_before;
        packed->segment = jt_alloc(1, sizeof *packed->segment);
        jt_segment_open(packed->segment, &record, &opened_before);
    }
    return jt_segment_find(packed->segment, column->metric, column->device);
}

/* Decodes what some segments have of the column into `points`, and returns how many that is. Segments may overlap,
 * and merging them in halves keeps the work at n log n. */
static size_t decode_range(struct entry *entry, struct packed *packed, size_t count, bool downsampled,
                           const struct jt_column *column, struct jt_point *points)
{
    if (count > 1) {
        size_t half = count / 2;
        size_t early = decode_range(entry, packed, half, downsampled, column, points);
        size_t late = decode_range(entry, packed + half, count - half, downsampled, column, points + early);
        struct jt_column both = { .points = points, .count = early + late };
        jt_column_merge(&both, early, downsampled);
        return both.count;
    }
    struct jt_error err;
    const struct jt_segment_column *part = part_in(packed, downsampled, column);
    if (!part)
        return 0;
    if (jt_segment_decode(packed->segment, part, points, &err) == 0)
        return part->count;
    note_failure(entry->cache, &err);
    return 0;
}

/* Fills an empty column with what the segments of one kind have of it. */
static void decode_packed(struct entry *entry, bool downsampled, struct jt_column *column)
{
    size_t all = 0;
    for (size_t i = 0; i < entry->packed_count; i++) {
        const struct jt_segment_column *part = part_in(&entry->packed[i], downsampled, column);
        all += part ? part->count : 0;
    }
    if (!all)
        return;
    jt_column_extend(column, all); /* at once, so that no point is copied */
    column->count = decode_range(entry, entry->packed, entry->packed_count, downsampled, column, column->points);
}

static int by_time(const void *left, const void *right)
{
    const struct packed *a = left, *b = right;
    return a->at != b->at ? jt_compare(a->at, b->at) : jt_compare(a->checksum, b->checksum);
}

static void decode(struct entry *entry, struct jt_column *column)
{
    if (!entry->in_order)
        JT_SORT(entry->packed, entry->packed_count, by_time);
    entry->in_order = true;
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
    entry->cache->decoded_points += column->count;
    if (entry->open_points || !entry->packed_count)
        return;
    /* An open segment holds its directory, its times, and a byte for each value. */
    const struct jt_observation_size *size = &entry->size;
    entry->open_points = (size_t)(size->segment_columns * POINTS_PER_OPEN_COLUMN + size->samples +
                                  size->samples * size->columns / (int64_t)sizeof(struct jt_point));
    entry->cache->decoded_points += entry->open_points;
}

/* Frees the observation that this thread has left, if too much is decoded. */
static void move_to(struct entry *entry)
{
    struct jt_sample_cache *cache = entry->cache;
    g_mutex_lock(&cache->mutex);
    struct entry *left = g_hash_table_lookup(cache->in_use, g_thread_self());
    if (left != entry)
        g_hash_table_insert(cache->in_use, g_thread_self(), entry);
    g_mutex_unlock(&cache->mutex);
    if (left && left != entry && cache->decoded_points > DECODED_MAX)
        unload(&left->source);
}

/* Frees the column that is no longer a recent one, if too much of the observation is decoded. */
static void make_recent(struct entry *entry, struct jt_column *column)
{
    size_t place = 0;
    while (place + 1 < RECENT_COLUMNS && entry->recent[place] != column)
        place++;
    struct jt_column *oldest = entry->recent[place];
    for (; place > 0; place--)
        entry->recent[place] = entry->recent[place - 1];
    entry->recent[0] = column;
    if (oldest && oldest != column && entry->decoded_points > DECODED_MAX)
        unload_column(entry, oldest);
}

static void load(struct jt_series_source *source, struct jt_column *column)
{
    struct entry *entry = (struct entry *)source;
    move_to(entry);
    make_recent(entry, column);
    if (!column->points)
        decode(entry, column);
}

/* Adding records. */

static void note_column(struct entry *entry, unsigned metric, unsigned device, int64_t last_at, int64_t highest)
{
    struct jt_column *column = jt_series_column(&entry->lent, metric, device);
    column->last_at = jt_max(column->last_at, last_at);
    /* The highest value may be a repeat that a downsampled one overrides. */
    column->highest = entry->downsampled ? JT_UNKNOWN : jt_max(column->highest, highest);
    entry->source.last_at = jt_max(entry->source.last_at, last_at);
}

static void lend(struct entry *entry, struct jt_series *series)
{
    *series = (struct jt_series){ entry->lent.columns, entry->lent.count, .source = &entry->source };
}

/* Puts the chunks that were not packed in order, and lists their columns. */
static void sort(struct jt_series_source *source, struct jt_series *series)
{
    struct entry *entry = (struct entry *)source;
    jt_series_sort(&entry->chunks);
    for (size_t c = 0; c < entry->chunks.count; c++) {
        const struct jt_column *column = &entry->chunks.columns[c];
        if (!column->count)
            continue;
        int64_t highest = 0;
        for (size_t i = 0; i < column->count; i++)
            highest = jt_max(highest, column->points[i].value);
        note_column(entry, column->metric, column->device, column->points[column->count - 1].at, highest);
        source->first_at = jt_min(source->first_at, column->points[0].at);
    }
    lend(entry, series);
}

static void count_columns(struct jt_observation_size *size, const struct jt_series *series)
{
    if ((int64_t)series->count <= size->columns)
        return;
    int64_t named = 0;
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        enum jt_metric_scope scope = jt_metric_row(column->metric)->scope;
        named += scope == JT_PER_STEP || scope == JT_PER_PROGRAM;
        if (scope == JT_PER_GPU)
            size->gpus = jt_max(size->gpus, column->device + 1);
    }
    size->columns = (int64_t)series->count;
    size->named_columns = jt_max(size->named_columns, named);
}

static void count_span(struct jt_observation_size *size, int64_t first_at, int64_t last_at)
{
    size->first_at = jt_min(size->first_at, first_at);
    size->last_at = jt_max(size->last_at, last_at);
}

/* Brings the job's size up to date with the entry's. */
static void count_growth(struct entry *entry)
{
    count_columns(&entry->size, &entry->chunks);
    count_columns(&entry->size, &entry->lent);
    bool is_new = !jt_known(entry->counted.first_at);
    jt_job_size_grow(&entry->cache->size, is_new ? NULL : &entry->counted, &entry->size);
    entry->counted = entry->size;
}

static struct entry *entry_of(struct jt_sample_cache *cache, struct jt_observation *observation)
{
    if (observation->series.source)
        return (struct entry *)observation->series.source;
    struct entry *entry = jt_alloc(1, sizeof *entry);
    *entry = (struct entry){ { sort, load, unload, JT_UNKNOWN, JT_UNKNOWN }, cache };
    entry->size.first_at = entry->size.last_at = entry->counted.first_at = JT_UNKNOWN;
    entry->size.first_of_host = g_hash_table_add(cache->hosts, jt_strdup(observation->subject.host));
    g_ptr_array_add(cache->entries, entry);
    lend(entry, &observation->series);
    return entry;
}

static void keep_segment(struct entry *entry, const struct jt_record *record, const struct jt_segment *segment)
{
    unsigned char *body = memcpy(jt_resize(NULL, record->body_size), record->body, record->body_size);
    *JT_PUSH(entry->packed, entry->packed_count) =
        (struct packed){ body, record->body_size, record->checksum, record->at, segment->downsampled };
    entry->in_order = false;
    entry->downsampled |= segment->downsampled;
    entry->source.first_at = jt_min(entry->source.first_at, segment->first_at);
    for (const struct jt_segment_column *c = segment->columns; c < segment->columns + segment->column_count; c++)
        note_column(entry, c->metric, c->device, c->last_at, c->highest);
    entry->size.segment_bytes += (int64_t)(record->body_size + 2 * sizeof(struct packed));
    entry->size.segment_columns += (int64_t)segment->column_count + 1;
}

static void pack_chunks(struct entry *entry, const struct jt_subject *subject)
{
    struct jt_sample_cache *cache = entry->cache;
    jt_auto(jt_buffer) records = { 0 };
    /* A node's last hour is not worth compressing. After a backlog, the whole job is in chunks. */
    struct jt_segment_options options = { .uncompressed = cache->uncompressed_bytes < UNCOMPRESSED_MAX };
    jt_series_sort(&entry->chunks);
    jt_segment_write(&records, subject, &entry->chunks, options);
    cache->uncompressed_bytes += (int64_t)records.size;
    for (struct jt_record_stream stream = { records.data, records.size }; stream.at < stream.size;) {
        jt_auto(jt_segment) segment = { 0 };
        struct jt_record record;
        struct jt_error err;
        if (jt_record_next(&stream, &record, &err) < 0 || jt_segment_open(&segment, &record, &err) < 0)
            note_failure(cache, &err);
        else
            keep_segment(entry, &record, &segment);
    }
    for (size_t c = 0; c < entry->chunks.count; c++) {
        g_clear_pointer(&entry->chunks.columns[c].points, free);
        entry->chunks.columns[c].count = 0;
    }
    entry->has_chunks = false;
    count_growth(entry);
}

/* Only a segment's body is kept, so any subject will do. */
static void pack_all_chunks(struct jt_sample_cache *cache, const struct jt_subject *subject)
{
    for (guint i = 0; i < cache->unpacked->len; i++)
        pack_chunks(g_ptr_array_index(cache->unpacked, i), subject);
    g_ptr_array_set_size(cache->unpacked, 0);
    cache->chunk_points = 0;
}

static bool is_latest(const struct jt_observations *list, const struct jt_subject *subject)
{
    const struct jt_subject *latest = list->count ? &list->items[list->latest].subject : NULL;
    return latest && latest->token == subject->token && strcmp(latest->host, subject->host) == 0 &&
           strcmp(latest->raw_id, subject->raw_id) == 0 && strcmp(latest->cluster, subject->cluster) == 0;
}

static int add_chunk(struct jt_sample_cache *cache, struct jt_observations *list, const struct jt_record *record,
                     struct jt_error *err)
{
    /* A chunk that may be the first is checked beforehand, so that a bad one leaves no empty observation. */
    if (!is_latest(list, &record->subject) && jt_chunk_read(record, NULL, err) < 0)
        return -1;
    if (cache->chunk_points > cache->chunk_points_max)
        pack_all_chunks(cache, &record->subject);
    struct entry *entry = entry_of(cache, jt_observation_of(list, &record->subject));
    if (!entry->has_chunks)
        g_ptr_array_add(cache->unpacked, entry);
    entry->has_chunks = true;
    struct jt_chunk_extent extent;
    int result = jt_chunk_read_extent(record, &entry->chunks, &extent, err);
    cache->chunk_points += extent.values;
    entry->size.samples += extent.samples;
    count_span(&entry->size, record->at, extent.last_at);
    count_growth(entry);
    return result;
}

static int add_segment(struct jt_sample_cache *cache, struct jt_observations *list, const struct jt_record *record,
                       struct jt_error *err)
{
    jt_auto(jt_segment) segment = { 0 };
    if (jt_segment_open(&segment, record, err) < 0)
        return -1;
    struct jt_observation *observation = jt_observation_of(list, &record->subject);
    struct entry *entry = entry_of(cache, observation);
    for (size_t c = 0; segment.downsampled && !entry->downsampled && c < entry->lent.count; c++)
        entry->lent.columns[c].highest = JT_UNKNOWN;
    keep_segment(entry, record, &segment);
    lend(entry, &observation->series);
    entry->size.samples += (int64_t)segment.times.count;
    count_span(&entry->size, segment.first_at, segment.last_at);
    count_growth(entry);
    return 0;
}

static int64_t length_of_list(const char *list)
{
    int64_t count = list && *list;
    for (; count && *list; list++)
        count += *list == ',';
    return count;
}

static int add_event(struct jt_sample_cache *cache, struct jt_observations *list, const struct jt_record *record,
                     struct jt_error *err)
{
    if (jt_observations_add(list, record, err) < 0)
        return -1;
    struct jt_observation *observation = jt_observation_of(list, &record->subject);
    const struct jt_timed_event *added = &observation->events[observation->event_count - 1];
    struct entry *entry = entry_of(cache, observation);
    entry->size.event_bytes += (int64_t)(record->body_size + sizeof *added / 2);
    entry->size.largest_event = jt_max(entry->size.largest_event, (int64_t)record->body_size);
    entry->size.gpus = jt_max(entry->size.gpus, length_of_list(added->event.gpu_addresses));
    count_span(&entry->size, record->at, record->at);
    count_growth(entry);
    return 0;
}

/* Stands for a job of which nothing can be read, so that it still has a run to report that. */
static void add_placeholder(struct jt_observations *list, const struct jt_record *record)
{
    struct jt_observation *observation = jt_observation_of(list, &record->subject);
    struct jt_timed_event *timed = JT_PUSH(observation->events, observation->event_count);
    jt_fields_init(jt_event_fields, &timed->event);
    timed->at = record->at;
    timed->event.ended = true;
}

static int add_next(struct jt_sample_cache *cache, struct jt_observations *list, struct jt_record_stream *stream,
                    struct jt_error *err)
{
    struct jt_record record;
    int result = jt_record_next(stream, &record, err);
    if (result == 0 && cache->wants == JT_WANTS_ONE)
        add_placeholder(list, &record);
    if (cache->wants == JT_WANTS_ONE || (cache->wants == JT_WANTS_EVENTS && record.type != JT_RECORD_EVENT))
        return result;
    cache->size.records++;
    cache->size.bytes += (int64_t)record.size;
    if (result < 0)
        return -1;
    if (!cache->limits || record.subject.self)
        cache->limits = jt_limits_of(record.subject.self);
    if (record.type == JT_RECORD_EVENT)
        return add_event(cache, list, &record, err);
    if (record.type == JT_RECORD_CHUNK)
        return add_chunk(cache, list, &record, err);
    return add_segment(cache, list, &record, err);
}

static int check_limits(const struct jt_sample_cache *cache, struct jt_error *err)
{
    return cache->limits ? jt_limits_check(cache->limits, &cache->size, err) : 0;
}

int jt_sample_cache_add(struct jt_sample_cache *cache, struct jt_observations *list, const void *bytes, size_t size,
                        struct jt_error *err)
{
    struct jt_record_stream stream = { bytes, size };
    struct jt_error later;
    int result = 0;
    while (check_limits(cache, err) == 0) {
        if (stream.at == size || (cache->wants == JT_WANTS_ONE && list->count))
            return result;
        size_t at = stream.at;
        if (add_next(cache, list, &stream, result < 0 ? &later : err) < 0 && result == 0)
            result = jt_wrap(err, "byte %zu", at);
    }
    return -1;
}

/* The cache as a whole. */

static void free_entry(void *item)
{
    struct entry *entry = item;
    unload(&entry->source);
    for (size_t i = 0; i < entry->packed_count; i++)
        free(entry->packed[i].body);
    free(entry->packed);
    jt_series_free(&entry->chunks);
    jt_series_free(&entry->lent);
    free(entry);
}

struct jt_sample_cache *jt_sample_cache_new(void)
{
    struct jt_sample_cache *cache = jt_alloc(1, sizeof *cache);
    cache->entries = g_ptr_array_new_with_free_func(free_entry);
    cache->unpacked = g_ptr_array_new();
    cache->hosts = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    cache->in_use = g_hash_table_new(NULL, NULL);
    cache->chunk_points_max = CHUNK_POINTS_MAX;
    g_mutex_init(&cache->mutex);
    return cache;
}

void jt_sample_cache_free(struct jt_sample_cache *cache)
{
    if (!cache)
        return;
    g_ptr_array_unref(cache->entries);
    g_ptr_array_unref(cache->unpacked);
    g_hash_table_destroy(cache->hosts);
    g_hash_table_destroy(cache->in_use);
    g_mutex_clear(&cache->mutex);
    free(cache);
}

void jt_sample_cache_share(struct jt_sample_cache *cache)
{
    cache->chunk_points_max = SHARED_CHUNK_POINTS_MAX;
}

const struct jt_job_size *jt_sample_cache_size(const struct jt_sample_cache *cache)
{
    return &cache->size;
}

enum jt_wanted jt_sample_cache_wants(const struct jt_sample_cache *cache)
{
    return cache->wants;
}

void jt_sample_cache_set_aside(struct jt_sample_cache *cache, struct jt_observations *list, const char *reason)
{
    char *first_reason = jt_strdup(list->set_aside ? list->set_aside : reason);
    jt_observations_free(list);
    g_ptr_array_set_size(cache->entries, 0);
    g_ptr_array_set_size(cache->unpacked, 0);
    g_hash_table_remove_all(cache->hosts);
    g_hash_table_remove_all(cache->in_use);
    cache->chunk_points = 0;
    cache->size = (struct jt_job_size){ 0 };
    cache->failure.errnum = 0;
    cache->wants = cache->wants == JT_WANTS_ALL ? JT_WANTS_EVENTS : JT_WANTS_ONE;
    list->set_aside = first_reason;
    list->incomplete = cache->wants == JT_WANTS_ONE;
}

int jt_sample_cache_fill(struct jt_sample_cache *cache, struct jt_observations *list, jt_record_feed *feed,
                         void *context, struct jt_error *err)
{
    for (;;) {
        int result = feed(context, cache, list, err);
        bool too_large = result < 0 && err->errnum == E2BIG;
        bool has_no_events = result == 0 && cache->wants == JT_WANTS_EVENTS && !list->count;
        if (cache->wants == JT_WANTS_ONE || (!too_large && !has_no_events))
            return result;
        jt_sample_cache_set_aside(cache, list, err->text);
    }
}

int jt_sample_cache_check(const struct jt_sample_cache *cache, struct jt_error *err)
{
    if (!cache->failure.errnum)
        return 0;
    *err = cache->failure;
    return -1;
}
