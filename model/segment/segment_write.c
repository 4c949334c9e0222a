#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/segment.h"

enum { ZSTD_LEVEL = 1, BODY_MAX = JT_RECORD_MAX - 512 };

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

static bool has_times_of(const struct jt_column *times, const struct jt_column *column)
{
    size_t t = 0;
    for (size_t i = 0; i < column->count; i++, t++) {
        while (t < times->count && times->points[t].at < column->points[i].at)
            t++;
        if (t == times->count || times->points[t].at != column->points[i].at)
            return false;
    }
    return true;
}

static struct jt_column all_times(const struct jt_series *series)
{
    struct jt_column times = { 0 };
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        if (has_times_of(&times, column))
            continue;
        size_t before = times.count;
        memcpy(jt_column_extend(&times, column->count), column->points, column->count * sizeof *column->points);
        jt_column_merge(&times, before, true);
    }
    return times;
}

/* Writes how many of `all` are missing from `some`, and if any are, the places of those that are not. */
static void put_places(struct jt_sequence_parts *parts, const struct jt_column *all, const struct jt_column *some)
{
    jt_put_varint(&parts->directory, all->count - some->count);
    if (all->count == some->count)
        return;
    struct jt_point *places = jt_alloc(some->count, sizeof *places);
    for (size_t i = 0, found = 0; found < some->count; i++)
        if (all->points[i].at == some->points[found].at)
            places[found++].value = (int64_t)i;
    put_numbered(parts, places, some->count);
    free(places);
}

/* The caller frees the points. */
static struct jt_column knots_of(const struct jt_column *column, const struct jt_column *wanted)
{
    struct jt_column knots = { 0 };
    size_t k = wanted ? jt_column_place(wanted, column->points[0].at) : 0;
    for (size_t i = 0; i < column->count; i++) {
        bool is_knot = !wanted || (k < wanted->count && wanted->points[k].at == column->points[i].at);
        k += is_knot;
        if (is_knot || i == 0 || i + 1 == column->count)
            *jt_column_extend(&knots, 1) = column->points[i];
    }
    return knots;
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
        written = knots_of(column, jt_series_find(wanted, column->metric, column->device));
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
    if (w->options.uncompressed || symbols->size < WORTH_TRYING || (!w->zstd && !(w->zstd = ZSTD_createCCtx())))
        return false;
    char *packed = jt_resize(NULL, symbols->size);
    size_t size = ZSTD_compressCCtx(w->zstd, packed, symbols->size, symbols->data, symbols->size, ZSTD_LEVEL);
    if (!ZSTD_isError(size)) {
        symbols->size = 0;
        jt_buffer_add(symbols, packed, size);
    }
    free(packed);
    return !ZSTD_isError(size);
}

/* Returns false, having written nothing, if the record would be too large. */
static bool put_record(struct writing *w, const struct jt_series *series, const struct jt_column *times)
{
    struct jt_sequence_parts parts = { 0 };
    struct jt_buffer *body = &parts.directory;
    int64_t first_at = times->points[0].at;
    jt_put_fixed(body, JT_SEGMENT_RESTS | (w->options.knots ? JT_SEGMENT_DOWNSAMPLED : 0), 1);
    jt_put_varint(body, times->count);
    jt_put_varint(body, series->count);
    jt_put_varint(body, (uint64_t)(times->points[times->count - 1].at - first_at));
    struct jt_point *offsets = jt_alloc(times->count, sizeof *offsets);
    for (size_t i = 0; i < times->count; i++)
        offsets[i].value = times->points[i].at - first_at;
    put_numbered(&parts, offsets, times->count);
    free(offsets);
    for (size_t c = 0; c < series->count; c++)
        put_column(&parts, times, &series->columns[c], w->options.knots);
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
        struct jt_column times = all_times(&some);
        if (times.count && (times.count * some.count > JT_SEGMENT_CELLS_MAX || !put_record(w, &some, &times))) {
            put_span(w, &some, from, times.points[times.count / 2].at);
            put_span(w, &some, times.points[times.count / 2].at, to);
        }
        free(times.points);
    }
    free(part.columns);
}

static int64_t first_from(const struct jt_series *series, int64_t from)
{
    int64_t first = JT_UNKNOWN;
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        size_t place = jt_column_place(column, from);
        if (place < column->count)
            first = jt_min(first, column->points[place].at);
    }
    return first;
}

void jt_segment_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series,
                      struct jt_segment_options options)
{
    struct writing w = { out, subject, options };
    for (int64_t from, to = 0; jt_known(from = first_from(series, to));) {
        to = jt_stretch_of(from) + JT_SEGMENT_STRETCH;
        put_span(&w, series, from, to);
    }
    if (w.zstd)
        ZSTD_freeCCtx(w.zstd);
}
