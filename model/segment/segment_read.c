#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "model/segment/segment.h"

enum { ID_MAX = 0xffff };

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
    column->count = column->knots.count = column->places.count;
    column->last_at = segment->last_at;
    if (column->count < segment->times.count)
        column->last_at -= (int64_t)jt_get_varint(in, (uint64_t)(segment->last_at - segment->first_at));
    if (segment->downsampled)
        column->knots = get_places(in, column->count, extent);
    column->values = jt_sequence_get(in, column->knots.count, extent);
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
    if (flags > (JT_SEGMENT_DOWNSAMPLED | JT_SEGMENT_COMPRESSED | JT_SEGMENT_RESTS))
        return jt_fail(err, ENOTSUP, "a segment with the flags %u needs a newer jobtally", (unsigned)flags);
    size_t samples = jt_get_varint(&in, JT_SEGMENT_CELLS_MAX), columns = jt_get_varint(&in, JT_SEGMENT_COLUMNS_MAX);
    if (!samples || !columns || samples * columns > JT_SEGMENT_CELLS_MAX)
        return malformed(err);
    struct jt_sequence_extent extent = { .has_rests = flags & JT_SEGMENT_RESTS };
    segment->last_at = record->at + (int64_t)jt_get_varint(&in, (uint64_t)(JT_TIME_MAX - record->at));
    in.bad |= jt_stretch_of(segment->last_at) != jt_stretch_of(record->at);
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
    struct jt_point *row = jt_resize(NULL, sequence->count * sizeof *row);
    for (size_t i = 0; i < sequence->count; i++)
        row[i].at = (int64_t)i;
    bool good = read_sequence(segment, sequence, most, row);
    for (size_t i = 1; good && i < sequence->count; i++)
        good = row[i].value > row[i - 1].value;
    if (good)
        return row;
    free(row);
    return NULL;
}

/* The directory, not the frame, says how much room the symbols get. */
static bool wake(struct jt_segment *segment)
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
    struct jt_point *samples = read_rising(segment, &segment->times, span);
    if (!samples || samples[0].value != 0 || samples[segment->times.count - 1].value != span) {
        free(samples);
        return false;
    }
    for (size_t i = 0; i < segment->times.count; i++)
        samples[i].at = segment->first_at + samples[i].value;
    segment->samples = samples;
    return true;
}

static bool read_times(const struct jt_segment *segment, const struct jt_segment_column *column,
                       struct jt_point *points)
{
    struct jt_point *places = NULL;
    if (column->count < segment->times.count &&
        !(places = read_rising(segment, &column->places, (int64_t)segment->times.count - 1)))
        return false;
    const struct jt_point *samples = segment->samples;
    if (!places) /* whole points, since that is quickest */
        memcpy(points, samples, column->count * sizeof *points);
    for (size_t i = 0; places && i < column->count; i++)
        points[i] = samples[places[i].value];
    free(places);
    return points[column->count - 1].at == column->last_at;
}

static bool read_knots(const struct jt_segment *segment, const struct jt_segment_column *column,
                       struct jt_point *points)
{
    size_t count = column->knots.count;
    struct jt_point *knots = read_rising(segment, &column->knots, (int64_t)column->count - 1);
    bool good = knots && knots[0].value == 0 && knots[count - 1].value == (int64_t)column->count - 1;
    for (size_t k = 0; good && k < count; k++)
        knots[k].at = points[knots[k].value].at;
    good = good && read_sequence(segment, &column->values, column->highest, knots);
    for (size_t i = 0, k = 1; good && i < column->count; i++) {
        k += points[i].at > knots[k].at;
        points[i].value = jt_between_knots(&knots[k - 1], &knots[k], points[i].at);
    }
    free(knots);
    return good;
}

int jt_segment_decode(struct jt_segment *segment, const struct jt_segment_column *column, struct jt_point *points,
                      struct jt_error *err)
{
    bool good =
        wake(segment) && read_times(segment, column, points) &&
        (column->knots.count < column->count ? read_knots(segment, column, points)
                                             : read_sequence(segment, &column->values, column->highest, points));
    return good ? 0 : malformed(err);
}

void jt_segment_close(struct jt_segment *segment)
{
    free(segment->symbols);
    free(segment->samples);
    free(segment->columns);
    *segment = (struct jt_segment){ 0 };
}

int jt_segment_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err)
{
    struct jt_segment segment;
    int result = jt_segment_open(&segment, record, err);
    struct jt_point *points = jt_alloc(result == 0 ? segment.times.count : 0, sizeof *points);
    for (size_t c = 0; result == 0 && c < segment.column_count; c++) {
        const struct jt_segment_column *column = &segment.columns[c];
        result = jt_segment_decode(&segment, column, points, err);
        bool reaches_highest = false;
        for (size_t i = 0; result == 0 && !reaches_highest && i < column->count; i++)
            reaches_highest = points[i].value == column->highest;
        if (result == 0 && !reaches_highest)
            result = malformed(err);
        if (result == 0 && series)
            memcpy(jt_column_extend(jt_series_column(series, column->metric, column->device), column->count),
                   points, column->count * sizeof *points);
    }
    free(points);
    jt_segment_close(&segment);
    return result;
}
