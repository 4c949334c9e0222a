#include "model/segment/segment.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <zstd.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"

enum { ZSTD_LEVEL = 1, BODY_MAX = JT_RECORD_MAX - 512, ID_MAX = 0xffff };

struct writing {
    struct jt_buffer *out;
    const struct jt_subject *subject;
    struct jt_segment_options options;
    ZSTD_CCtx *zstd;
};

/* Rows of times or places are written as the values of points that are numbered from 0. */
static void put_numbered(struct jt_sequence_parts *parts, struct jt_point *row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row[i].at = (int64_t)i;
    jt_sequence_write(parts, row, count);
}

/* Writes how many of `all` are missing from `some`, and if any are, the places of those that are not. */
static void put_places(struct jt_sequence_parts *parts, const struct jt_column *all, const struct jt_column *some)
{
    jt_put_varint(&parts->directory, all->count - some->count);
    if (all->count == some->count)
        return;
    g_autofree struct jt_point *places = jt_alloc(some->count, sizeof *places);
    for (size_t i = 0, found = 0; found < some->count; i++)
        if (all->points[i].at == some->points[found].at)
            places[found++].value = (int64_t)i;
    put_numbered(parts, places, some->count);
}

/* The caller frees the points. */
static struct jt_column kept_points(const struct jt_column *column, const struct jt_column *wanted)
{
    struct jt_column kept = { 0 };
    size_t k = wanted ? jt_column_place(wanted, column->points[0].at) : 0;
    for (size_t i = 0; i < column->count; i++) {
        bool is_kept = !wanted || (k < wanted->count && wanted->points[k].at == column->points[i].at);
        k += is_kept;
        if (is_kept || i == 0 || i + 1 == column->count)
            *jt_column_extend(&kept, 1) = column->points[i];
    }
    return kept;
}

static void put_column(struct jt_sequence_parts *parts, const struct jt_column *times,
                       const struct jt_column *column, const struct jt_series *wanted)
{
    jt_put_varint(&parts->directory, column->metric);
    jt_put_varint(&parts->directory, column->device);
    put_places(parts, times, column);
    if (column->count < times->count)
        jt_put_varint(&parts->directory,
                      (uint64_t)(times->points[times->count - 1].at - column->points[column->count - 1].at));
    struct jt_column written = *column;
    if (wanted) {
        written = kept_points(column, jt_series_find(wanted, column->metric, column->device));
        put_places(parts, column, &written);
    }
    int64_t highest = 0;
    for (size_t i = 0; i < written.count; i++)
        highest = jt_max(highest, written.points[i].value);
    jt_sequence_write(parts, written.points, written.count);
    jt_put_varint(&parts->directory, (uint64_t)(highest - column->points[0].value));
    if (wanted)
        free(written.points);
}

/* Returns false, and leaves them, if that gains nothing. */
static bool compress_symbols(struct writing *w, struct jt_buffer *symbols)
{
    enum { WORTH_TRYING = 64 };
    if (w->options.uncompressed || symbols->size < WORTH_TRYING)
        return false;
    if (!w->zstd)
        w->zstd = ZSTD_createCCtx();
    if (!w->zstd)
        return false;
    g_autofree char *packed = jt_resize(NULL, symbols->size);
    size_t size = ZSTD_compressCCtx(w->zstd, packed, symbols->size, symbols->data, symbols->size, ZSTD_LEVEL);
    if (ZSTD_isError(size))
        return false;
    symbols->size = 0;
    jt_buffer_add(symbols, packed, size);
    return true;
}

/* Returns false, having written nothing, if the record would be too large. */
static bool put_record(struct writing *w, const struct jt_series *series, const struct jt_column *times)
{
    struct jt_sequence_parts parts = { 0 };
    struct jt_buffer *body = &parts.directory;
    int64_t first_at = times->points[0].at;
    jt_put_fixed(body, JT_SEGMENT_REMAINDERS | (w->options.kept ? JT_SEGMENT_DOWNSAMPLED : 0), 1);
    jt_put_varint(body, times->count);
    jt_put_varint(body, series->count);
    jt_put_varint(body, (uint64_t)(times->points[times->count - 1].at - first_at));
    g_autofree struct jt_point *offsets = jt_alloc(times->count, sizeof *offsets);
    for (size_t i = 0; i < times->count; i++)
        offsets[i].value = times->points[i].at - first_at;
    put_numbered(&parts, offsets, times->count);
    for (size_t c = 0; c < series->count; c++)
        put_column(&parts, times, &series->columns[c], w->options.kept);
    if (compress_symbols(w, &parts.symbols))
        body->data[0] |= JT_SEGMENT_COMPRESSED;
    jt_buffer_add(body, parts.bits.data, parts.bits.size);
    jt_buffer_add(body, parts.symbols.data, parts.symbols.size);
    bool fits = body->size <= BODY_MAX;
    if (fits)
        jt_record_write(w->out, JT_RECORD_SEGMENT, w->subject, first_at, body);
    jt_buffer_free(&parts.directory);
    jt_buffer_free(&parts.symbols);
    jt_buffer_free(&parts.bits);
    return fits;
}

/* The points from one moment and before another, which it borrows. The caller frees the columns. */
static struct jt_series part_of(const struct jt_series *series, int64_t from, int64_t to)
{
    struct jt_series part = { jt_alloc(series->count, sizeof *part.columns) };
    for (size_t c = 0; c < series->count; c++) {
        const struct jt_column *column = &series->columns[c];
        size_t first = jt_column_place(column, from), end = jt_column_place(column, to);
        if (first < end)
            part.columns[part.count++] =
                (struct jt_column){ column->metric, column->device, column->points + first, end - first };
    }
    return part;
}

/* Halves what is too large for one record. One sample of as many columns as are allowed always fits. */
static void put_span(struct writing *w, const struct jt_series *series, int64_t from, int64_t to)
{
    struct jt_series part = part_of(series, from, to);
    for (size_t done = 0; done < part.count; done += JT_SEGMENT_COLUMNS_MAX) {
        struct jt_series some = { part.columns + done,
                                  (size_t)jt_min((int64_t)(part.count - done), JT_SEGMENT_COLUMNS_MAX) };
        struct jt_column times = jt_series_times(&some);
        if (times.count && (times.count * some.count > JT_SEGMENT_CELLS_MAX || !put_record(w, &some, &times))) {
            put_span(w, &some, from, times.points[times.count / 2].at);
            put_span(w, &some, times.points[times.count / 2].at, to);
        }
        free(times.points);
    }
    free(part.columns);
}

int64_t jt_next_window(const struct jt_series *series, int64_t from)
{
    int64_t first = JT_UNKNOWN;
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        size_t place = jt_column_place(column, from);
        if (place < column->count)
            first = jt_min(first, column->points[place].at);
    }
    return jt_known(first) ? jt_window_of(first) : JT_UNKNOWN;
}

void jt_segment_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series,
                      struct jt_segment_options options)
{
    struct writing w = { out, subject, options };
    for (int64_t at = jt_next_window(series, 0); jt_known(at); at = jt_next_window(series, at + JT_SEGMENT_WINDOW))
        put_span(&w, series, at, at + JT_SEGMENT_WINDOW);
    if (w.zstd)
        ZSTD_freeCCtx(w.zstd);
}

static int malformed(struct jt_error *err)
{
    return jt_fail(err, EINVAL, "the segment's samples are malformed, or more than %d", JT_SEGMENT_CELLS_MAX);
}

/* Which of `all` things there are. If it is all of them, the sequence has only its count. */
static struct jt_sequence get_places(struct jt_wire *in, size_t all, struct jt_sequence_extent *extent)
{
    size_t missing = jt_get_varint(in, all - 1);
    return missing ? jt_sequence_get(in, all - missing, extent) : (struct jt_sequence){ .count = all };
}

static void get_column(struct jt_wire *in, const struct jt_segment *segment, struct jt_segment_column *column,
                       struct jt_sequence_extent *extent)
{
    column->metric = (unsigned)jt_get_varint(in, ID_MAX);
    column->device = (unsigned)jt_get_varint(in, ID_MAX);
    column->places = get_places(in, segment->times.count, extent);
    column->count = column->kept.count = column->places.count;
    column->last_at = segment->last_at;
    if (column->count < segment->times.count)
        column->last_at -= (int64_t)jt_get_varint(in, (uint64_t)(segment->last_at - segment->first_at));
    if (segment->downsampled)
        column->kept = get_places(in, column->count, extent);
    column->values = jt_sequence_get(in, column->kept.count, extent);
    column->highest = (int64_t)(column->values.first + jt_get_varint(in, JT_VALUE_MAX - column->values.first));
}

static int by_id(const void *left, const void *right)
{
    const struct jt_segment_column *a = left, *b = right;
    return a->metric != b->metric ? jt_compare(a->metric, b->metric) : jt_compare(a->device, b->device);
}

int jt_segment_open(struct jt_segment *segment, const struct jt_record *record, struct jt_error *err)
{
    struct jt_wire in = { .at = record->body, .end = record->body + record->body_size };
    uint64_t flags = jt_get_fixed(&in, 1);
    *segment = (struct jt_segment){ .first_at = record->at,
                                    .downsampled = flags & JT_SEGMENT_DOWNSAMPLED,
                                    .compressed = flags & JT_SEGMENT_COMPRESSED };
    if (flags > (JT_SEGMENT_DOWNSAMPLED | JT_SEGMENT_COMPRESSED | JT_SEGMENT_REMAINDERS))
        return jt_fail(err, ENOTSUP, "a segment with the flags %u needs a newer jobtally", (unsigned)flags);
    size_t samples = jt_get_varint(&in, JT_SEGMENT_CELLS_MAX), columns = jt_get_varint(&in, JT_SEGMENT_COLUMNS_MAX);
    if (!samples || !columns || samples * columns > JT_SEGMENT_CELLS_MAX)
        return malformed(err);
    struct jt_sequence_extent extent = { .has_remainders = flags & JT_SEGMENT_REMAINDERS };
    segment->last_at = record->at + (int64_t)jt_get_varint(&in, (uint64_t)(JT_TIME_MAX - record->at));
    in.bad |= jt_window_of(segment->last_at) != jt_window_of(record->at);
    segment->times = jt_sequence_get(&in, samples, &extent);
    segment->columns = jt_alloc(columns, sizeof *segment->columns);
    for (; !in.bad && segment->column_count < columns; segment->column_count++) {
        struct jt_segment_column *column = &segment->columns[segment->column_count];
        get_column(&in, segment, column, &extent);
        in.bad |= segment->column_count && by_id(column - 1, column) >= 0;
    }
    segment->bits = jt_get_bytes(&in, extent.bits);
    segment->packed = in.at;
    segment->packed_size = (size_t)(in.end - in.at);
    segment->symbol_count = extent.symbols;
    return in.bad || (!segment->compressed && segment->packed_size != extent.symbols) ? malformed(err) : 0;
}

const struct jt_segment_column *jt_segment_find(const struct jt_segment *segment, unsigned metric, unsigned device)
{
    return bsearch(&(struct jt_segment_column){ metric, device }, segment->columns, segment->column_count,
                   sizeof *segment->columns, by_id);
}

static bool read_sequence(const struct jt_segment *segment, const struct jt_sequence *sequence, int64_t most,
                          struct jt_point *points)
{
    return jt_sequence_read(sequence, segment->compressed ? segment->symbols : segment->packed, segment->bits, most,
                            points);
}

/* Rising numbers, as the values of points that the caller frees. NULL if they are not that. */
static struct jt_point *read_rising(const struct jt_segment *segment, const struct jt_sequence *sequence,
                                    int64_t most)
{
    g_autofree struct jt_point *row = jt_resize(NULL, sequence->count * sizeof *row);
    for (size_t i = 0; i < sequence->count; i++)
        row[i].at = (int64_t)i;
    if (!read_sequence(segment, sequence, most, row))
        return NULL;
    for (size_t i = 1; i < sequence->count; i++)
        if (row[i].value <= row[i - 1].value)
            return NULL;
    return g_steal_pointer(&row);
}

/* Decompresses the symbols and decodes the times, once. The size comes from the directory, which was checked. */
static bool load_times(struct jt_segment *segment)
{
    if (segment->samples)
        return true;
    if (segment->compressed) {
        segment->symbols = jt_resize(segment->symbols, segment->symbol_count);
        if (ZSTD_decompress(segment->symbols, segment->symbol_count, segment->packed, segment->packed_size) !=
            segment->symbol_count)
            return false;
    }
    int64_t span = segment->last_at - segment->first_at;
    g_autofree struct jt_point *samples = read_rising(segment, &segment->times, span);
    if (!samples || samples[0].value != 0 || samples[segment->times.count - 1].value != span)
        return false;
    for (size_t i = 0; i < segment->times.count; i++)
        samples[i].at = segment->first_at + samples[i].value;
    segment->samples = g_steal_pointer(&samples);
    return true;
}

static bool read_times(const struct jt_segment *segment, const struct jt_segment_column *column,
                       struct jt_point *points)
{
    if (column->count == segment->times.count) {
        memcpy(points, segment->samples, column->count * sizeof *points);
    } else {
        g_autofree struct jt_point *places =
            read_rising(segment, &column->places, (int64_t)segment->times.count - 1);
        if (!places)
            return false;
        for (size_t i = 0; i < column->count; i++)
            points[i] = segment->samples[places[i].value];
    }
    return points[column->count - 1].at == column->last_at;
}

static bool read_downsampled(const struct jt_segment *segment, const struct jt_segment_column *column,
                             struct jt_point *points)
{
    size_t count = column->kept.count;
    g_autofree struct jt_point *kept = read_rising(segment, &column->kept, (int64_t)column->count - 1);
    if (!kept || kept[0].value != 0 || kept[count - 1].value != (int64_t)column->count - 1)
        return false;
    for (size_t k = 0; k < count; k++)
        kept[k].at = points[kept[k].value].at;
    if (!read_sequence(segment, &column->values, column->highest, kept))
        return false;
    for (size_t i = 0, k = 1; i < column->count; i++) {
        k += points[i].at > kept[k].at;
        points[i].value = jt_interpolate(&kept[k - 1], &kept[k], points[i].at);
    }
    return true;
}

int jt_segment_decode(struct jt_segment *segment, const struct jt_segment_column *column, struct jt_point *points,
                      struct jt_error *err)
{
    if (!load_times(segment) || !read_times(segment, column, points))
        return malformed(err);
    if (column->kept.count < column->count)
        return read_downsampled(segment, column, points) ? 0 : malformed(err);
    return read_sequence(segment, &column->values, column->highest, points) ? 0 : malformed(err);
}

void jt_segment_free(struct jt_segment *segment)
{
    free(segment->symbols);
    free(segment->samples);
    free(segment->columns);
    *segment = (struct jt_segment){ 0 };
}

int jt_segment_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err)
{
    jt_auto(jt_segment) segment = { 0 };
    if (jt_segment_open(&segment, record, err) < 0)
        return -1;
    g_autofree struct jt_point *points = jt_alloc(segment.times.count, sizeof *points);
    for (const struct jt_segment_column *c = segment.columns; c < segment.columns + segment.column_count; c++) {
        if (jt_segment_decode(&segment, c, points, err) < 0)
            return -1;
        size_t peak = 0;
        while (peak < c->count && points[peak].value != c->highest)
            peak++;
        if (peak == c->count)
            return malformed(err);
        if (series)
            memcpy(jt_column_extend(jt_series_column(series, c->metric, c->device), c->count), points,
                   c->count * sizeof *points);
    }
    return 0;
}
