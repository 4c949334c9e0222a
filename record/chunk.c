#include "record/chunk.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/cleanup.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"
#include "record/wire.h"

enum encoding { CONSTANT, DELTA, DELTA_OF_DELTA };
enum { HAS_GAPS = 0x80, ID_MAX = 0xffff };
/* Samples times columns. At ten bytes a value at worst, a chunk stays within JT_RECORD_MAX. */
enum { CELLS_MAX = 32768, COLUMNS_MAX = 4096 };

static void put_steps(struct jt_buffer *out, enum encoding encoding, const int64_t *values, size_t count,
                      int64_t divisor)
{
    int64_t last_step = 0;
    for (size_t i = 1; i < count && encoding != CONSTANT; i++) {
        int64_t step = (values[i] - values[i - 1]) / divisor;
        jt_put_varint(out, jt_zigzag((uint64_t)(encoding == DELTA ? step : step - last_step)));
        last_step = step;
    }
}

/* Given values[0], reads the rest. A value outside 0 to `most` makes the input bad. */
static inline void get_steps(struct jt_wire *in, enum encoding encoding, int64_t *values, size_t count,
                             int64_t most)
{
    uint64_t step = 0; /* if this or a value wraps, it is far out of range */
    for (size_t i = 1; i < count; i++) {
        if (encoding != CONSTANT)
            step = (encoding == DELTA ? 0 : step) + jt_unzigzag(jt_get_varint(in, UINT64_MAX));
        uint64_t value = (uint64_t)values[i - 1] + step;
        in->bad |= value > (uint64_t)most;
        values[i] = (int64_t)value;
    }
}

static enum encoding shortest_encoding(const int64_t *values, size_t count, int64_t divisor)
{
    bool constant = true;
    for (size_t i = 1; i < count; i++)
        constant &= values[i] == values[0];
    if (constant)
        return CONSTANT;
    jt_auto(jt_buffer) trial = { 0 };
    put_steps(&trial, DELTA, values, count, divisor);
    size_t delta_size = trial.size;
    put_steps(&trial, DELTA_OF_DELTA, values, count, divisor);
    return trial.size - delta_size < delta_size ? DELTA_OF_DELTA : DELTA;
}

/* Writes nothing if the column has no point at these times. */
static void put_column(struct jt_buffer *out, const struct jt_column *column, const int64_t *times, size_t count)
{
    jt_autofree int64_t *values = jt_alloc(count, sizeof *values);
    jt_autofree unsigned char *present = jt_alloc((count + 7) / 8, 1);
    size_t found = 0;
    for (size_t t = 0, p = 0; t < count; t++) {
        while (p < column->count && column->points[p].at < times[t])
            p++;
        if (p < column->count && column->points[p].at == times[t]) {
            present[t / 8] |= (unsigned char)(1U << t % 8);
            values[found++] = column->points[p].value;
        }
    }
    if (!found)
        return;
    int64_t divisor = jt_max((int64_t)jt_common_divisor(values, found), 1);
    enum encoding encoding = shortest_encoding(values, found, divisor);
    jt_put_varint(out, column->metric);
    jt_put_varint(out, column->device);
    jt_put_fixed(out, encoding | (found < count ? HAS_GAPS : 0), 1);
    jt_buffer_add(out, present, found < count ? (count + 7) / 8 : 0);
    if (encoding == CONSTANT)
        divisor = 1;
    else
        jt_put_varint(out, (uint64_t)divisor);
    jt_put_varint(out, (uint64_t)(values[0] / divisor));
    put_steps(out, encoding, values, found, divisor);
}

void jt_chunk_write(struct jt_buffer *out, const struct jt_subject *subject, const struct jt_series *series)
{
    struct jt_column all = jt_series_times(series);
    jt_autofree int64_t *times = jt_alloc(all.count, sizeof *times);
    size_t total = 0;
    for (size_t i = 0; i < all.count; i++)
        if (!total || times[total - 1] != all.points[i].at) /* a column may repeat a time; its first value counts */
            times[total++] = all.points[i].at;
    free(all.points);
    for (size_t done = 0, count; done < total; done += count) {
        count = (size_t)jt_min((int64_t)(total - done), CELLS_MAX / (int64_t)(series->count + 1));
        jt_auto(jt_buffer) body = { 0 };
        jt_put_varint(&body, count);
        put_steps(&body, DELTA_OF_DELTA, times + done, count, 1);
        for (size_t c = 0; c < series->count; c++)
            put_column(&body, &series->columns[c], times + done, count);
        jt_record_write(out, JT_RECORD_CHUNK, subject, times[done], &body);
    }
}

static bool is_present(const unsigned char *present, size_t index)
{
    return !present || (present[index / 8] >> index % 8 & 1);
}

/* `values` is room for `count` numbers. Returns the column's metric and device as one number. */
static inline uint32_t get_column(struct jt_wire *in, const int64_t *times, size_t count, int64_t *values,
                                  struct jt_series *series)
{
    unsigned metric = (unsigned)jt_get_varint(in, ID_MAX), device = (unsigned)jt_get_varint(in, ID_MAX);
    uint32_t id = metric << 16 | device;
    unsigned tag = (unsigned)jt_get_fixed(in, 1), encoding = tag & ~(unsigned)HAS_GAPS;
    const unsigned char *present = tag & HAS_GAPS ? jt_get_bytes(in, (count + 7) / 8) : NULL;
    int64_t divisor = encoding == CONSTANT ? 1 : (int64_t)jt_get_varint(in, JT_VALUE_MAX);
    size_t found = present ? 0 : count;
    for (size_t t = 0; present && t < count; t++)
        found += is_present(present, t);
    in->bad |= encoding > DELTA_OF_DELTA || !found || !divisor;
    if (in->bad || !divisor)
        return id;
    /* Most divisors are powers of two, and a shift is much quicker than a division. */
    int64_t most =
        divisor & (divisor - 1) ? JT_VALUE_MAX / divisor : JT_VALUE_MAX >> __builtin_ctzll((uint64_t)divisor);
    values[0] = (int64_t)jt_get_varint(in, (uint64_t)most);
    if (series || encoding != CONSTANT) /* checking alone then takes time by the byte, not by the value */
        get_steps(in, encoding, values, found, most);
    if (!series || in->bad)
        return id;
    struct jt_point *point = jt_column_extend(jt_series_column(series, metric, device), found);
    for (size_t t = 0; t < count; t++)
        if (is_present(present, t))
            *point++ = (struct jt_point){ times[t], *values++ * divisor };
    return id;
}

static int by_id(const void *left, const void *right)
{
    return jt_compare(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* How often the most repeated id occurs. */
static size_t most_repeats(uint32_t *ids, size_t count)
{
    size_t rising = 1;
    while (rising < count && ids[rising - 1] < ids[rising])
        rising++;
    if (rising >= count)
        return 1;
    JT_SORT(ids, count, by_id);
    size_t most = 1;
    for (size_t i = 0; i + most < count; i++)
        while (i + most < count && ids[i + most] == ids[i])
            most++;
    return most;
}

int jt_chunk_read_extent(const struct jt_record *record, struct jt_series *series, struct jt_chunk_extent *extent,
                         struct jt_error *err)
{
    struct jt_wire in = { .at = record->body, .end = record->body + record->body_size };
    size_t count = jt_get_varint(&in, (uint64_t)jt_min(CELLS_MAX, (int64_t)record->body_size));
    jt_autofree int64_t *times = jt_resize(NULL, (2 * count + 1) * sizeof *times);
    int64_t *values = times + count;
    in.bad |= !count;
    times[0] = record->at;
    get_steps(&in, DELTA_OF_DELTA, times, count, JT_TIME_MAX);
    for (size_t t = 1; t < count; t++)
        in.bad |= times[t] <= times[t - 1];
    int64_t last_at = in.bad || !count ? record->at : times[count - 1];
    uint32_t ids[COLUMNS_MAX + 1];
    size_t columns = 0;
    for (; !in.bad && in.at < in.end; columns++) {
        in.bad |= columns == COLUMNS_MAX || (columns + 1) * count > CELLS_MAX;
        ids[columns] = get_column(&in, times, count, values, series);
    }
    if (extent)
        *extent = (struct jt_chunk_extent){ (int64_t)(count * most_repeats(ids, columns)),
                                            (int64_t)(count * columns), last_at };
    if (in.bad || !columns)
        return jt_fail(err, EINVAL, "the chunk's samples are malformed, or more than %d", CELLS_MAX);
    return 0;
}

int jt_chunk_read(const struct jt_record *record, struct jt_series *series, struct jt_error *err)
{
    return jt_chunk_read_extent(record, series, NULL, err);
}
