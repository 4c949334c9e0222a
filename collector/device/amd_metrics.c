#include "collector/device/amd_metrics.h"

#include "lib/base/number.h"

enum { FIRST_VERSION = 3, SELF_DESCRIBING = 9, HEADER = 4 };

struct table {
    const unsigned char *bytes;
    size_t size;
};

/* Offsets; 0 where a version lacks the field. The activity fields come in pairs: graphics, then memory. */
static const struct layout {
    size_t watts, percent, energy, ticks, sums, partitions, stride, die_sums;
} layouts[] = {
    [3] = { 22, 16, 24, 0, 80 },
    [4] = { 10, 12, 24, 0, 56 },
    [5] = { 10, 12, 88, 0, 120 },
    [6] = { 10, 12, 16, 32, 68, 312, 168, 104 },
    [7] = { 10, 12, 24, 40, 76, 344, 232, 104 },
    [8] = { 10, 12, 24, 40, 76, 344, 440, 120 },
};

static uint64_t bits_at(struct table table, size_t at, size_t width)
{
    uint64_t bits = 0;
    while (width--)
        bits = bits << 8 | table.bytes[at + width];
    return bits;
}

static int64_t field(struct table table, size_t at, size_t width)
{
    if (!at || at + width > table.size)
        return JT_UNKNOWN;
    uint64_t bits = bits_at(table, at, width), ones = width < 8 ? (UINT64_C(1) << 8 * width) - 1 : UINT64_MAX;
    return bits == ones || bits > INT64_MAX ? JT_UNKNOWN : (int64_t)bits;
}

static void parse_fixed(struct table table, const struct layout *at, struct jt_amd_metrics *metrics)
{
    metrics->watts = field(table, at->watts, 2);
    metrics->busy_percent = field(table, at->percent, 2);
    metrics->memory_percent = field(table, at->percent + 2, 2);
    metrics->energy = field(table, at->energy, 8);
    metrics->ticks = field(table, at->ticks, 4);
    metrics->busy_sum = field(table, at->sums, 4);
    metrics->memory_sum = field(table, at->sums + 4, 4);
    for (size_t i = 0; i < JT_AMD_RESIDENCIES; i++)
        metrics->residency[i] = field(table, at->ticks ? at->ticks + 4 + 4 * i : 0, 4);
    for (size_t p = 0; p < JT_AMD_PARTITIONS; p++)
        for (size_t d = 0; d < JT_AMD_DIES; d++) {
            size_t row = at->partitions ? at->partitions + p * at->stride : table.size;
            metrics->die_percent[p][d] = field(table, row + 4 * d, 4);
            metrics->die_sum[p][d] = field(table, row + at->die_sums + 8 * d, 8);
        }
}

static int64_t *place_of(struct jt_amd_metrics *metrics, unsigned id, size_t item)
{
    int64_t *const single[] = {
        [3] = &metrics->watts,         [4] = &metrics->busy_percent,  [5] = &metrics->memory_percent,
        [7] = &metrics->energy,        [9] = &metrics->ticks,         [10] = &metrics->residency[0],
        [11] = &metrics->residency[1], [12] = &metrics->residency[2], [13] = &metrics->residency[3],
        [14] = &metrics->residency[4], [20] = &metrics->busy_sum,     [21] = &metrics->memory_sum
    };
    enum { LAST_SINGLE = 21, DIE_PERCENT = 40, DIE_SUM = 43 };
    if ((id == DIE_PERCENT || id == DIE_SUM) && item < JT_AMD_DIES)
        return id == DIE_SUM ? &metrics->die_sum[0][item] : &metrics->die_percent[0][item];
    return id <= LAST_SINGLE && !item ? single[id] : NULL;
}

/* Each record is a descriptor, then its values, with no padding. */
static void parse_records(struct table table, struct jt_amd_metrics *metrics)
{
    size_t at = HEADER + 4;
    for (int64_t left = field(table, HEADER, 4); left > 0 && at + 8 <= table.size; left--) {
        uint64_t descriptor = bits_at(table, at, 8);
        size_t count = descriptor & 1023, type = descriptor >> 20 & 15, width = (size_t)1 << type / 2;
        if (!count || type > 7)
            return;
        at += 8;
        for (size_t i = 0; i < count; i++, at += width) {
            int64_t *place = place_of(metrics, descriptor >> 10 & 1023, i);
            if (place)
                *place = field(table, at, width);
        }
    }
}

void jt_amd_metrics_parse(const unsigned char *bytes, size_t size, struct jt_amd_metrics *metrics)
{
    struct table table = { bytes, size };
    parse_fixed((struct table){ bytes, 0 }, &layouts[FIRST_VERSION], metrics); /* all unknown */
    metrics->version = 0;
    if (size < HEADER || bytes[2] != 1 || bytes[3] < FIRST_VERSION || bytes[3] > SELF_DESCRIBING)
        return;
    table.size = (size_t)jt_min((int64_t)size, (int64_t)bits_at(table, 0, 2));
    metrics->version = bytes[3];
    if (metrics->version == SELF_DESCRIBING)
        parse_records(table, metrics);
    else
        parse_fixed(table, &layouts[metrics->version], metrics);
}
