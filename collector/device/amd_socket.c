#include "amd_socket.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/amd_socket.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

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

/* Versions 1.3 to 1.9. For any other, everything is unknown. */
static void parse_metrics(const unsigned char *bytes, size_t size, struct jt_amd_metrics *metrics)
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

#define ENERGY_PER_JOULE 65536
#define LONGEST_SUM (11 * JT_HOUR) /* at full load, a sum of 32 bits comes round in 11.9 h */

/* Two tables, and the time between them. */
struct span {
    const struct jt_amd_metrics *before, *after;
    int64_t ms, ticks; /* ticks is unknown if the sums cannot be compared */
    int64_t instant_ms;
};

static char *find_power(const char *directory)
{
    jt_autofree char *monitors = jt_format("%s/hwmon", directory);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(AT_FDCWD, monitors, true, &names);
    for (size_t i = 0; i < 2 * names.count; i++) {
        char *path = jt_format("%s/%s/power1_%s", monitors, names.items[i / 2], i % 2 ? "average" : "input");
        if (access(path, R_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

void jt_amd_socket_open(struct jt_amd_socket *socket, const char *sysfs_root, const char *address, int dies)
{
    jt_autofree char *directory = jt_format("%s/bus/pci/devices/%s", sysfs_root, address);
    char mode[16];
    int dir = jt_dir_open(AT_FDCWD, directory);
    jt_file_peek(dir, "current_compute_partition", mode, sizeof mode);
    jt_close(dir);
    /* The modes SPX, DPX, TPX and QPX have one to four partitions, and CPX has one for each die. */
    static const char modes[] = "SDTQ";
    const char *found = *mode ? strchr(modes, *mode) : NULL;
    socket->partitions = found ? (int)(found - modes) + 1 : 1;
    if (*mode == 'C')
        socket->partitions = dies;
    /* In a container, some partitions may be hidden. */
    for (int p = socket->partitions; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            socket->partitions = p + 1;
    socket->table = jt_kept_file(jt_format("%s/gpu_metrics", directory));
    socket->busy = jt_kept_file(jt_format("%s/gpu_busy_percent", directory));
    socket->memory_busy = jt_kept_file(jt_format("%s/mem_busy_percent", directory));
    socket->power = jt_kept_file(find_power(directory));
    socket->read_at = JT_UNKNOWN;
}

void jt_amd_socket_close(struct jt_amd_socket *socket)
{
    jt_kept_file_free(&socket->table);
    jt_kept_file_free(&socket->busy);
    jt_kept_file_free(&socket->memory_busy);
    jt_kept_file_free(&socket->power);
}

/* The table, with the text files where it has nothing. False if there is neither load nor power. */
static bool read_metrics(struct jt_amd_socket *socket, struct jt_amd_metrics *m, int64_t *microwatts)
{
    unsigned char bytes[4096];
    parse_metrics(bytes, (size_t)jt_max(jt_kept_file_peek(&socket->table, bytes, sizeof bytes), 0), m);
    /* Firmware without a counter may leave it at zero. */
    if (!m->energy || (m->version == 3 && !socket->instinct))
        m->energy = JT_UNKNOWN;
    if (!m->busy_sum && m->version == 3)
        m->busy_sum = m->memory_sum = JT_UNKNOWN;
    if (!jt_known(m->busy_sum) && !jt_known(m->busy_percent)) {
        m->busy_percent = jt_kept_file_number(&socket->busy);
        m->memory_percent = jt_kept_file_number(&socket->memory_busy);
    }
    *microwatts = jt_scale(m->watts, JT_MILLION, 1);
    if (!jt_known(m->energy) && !jt_known(m->watts))
        *microwatts = jt_kept_file_number(&socket->power);
    if (*microwatts > JT_MOST_GPU_WATTS * JT_MILLION)
        *microwatts = JT_UNKNOWN;
    return jt_known(m->busy_sum) || jt_known(m->busy_percent) || jt_known(m->energy) || jt_known(*microwatts);
}

/* Also for the wider fields of later tables, which firmware may still fill from 32 bits. */
static int64_t growth(int64_t before, int64_t after)
{
    return jt_known(before) && jt_known(after) ? (int64_t)(uint32_t)(after - before) : JT_UNKNOWN;
}

static int64_t ticks_between(const struct span *span)
{
    const struct jt_amd_metrics *a = span->before, *b = span->after;
    int64_t ticks = jt_known(b->ticks) ? growth(a->ticks, b->ticks) : span->ms;
    bool reset = (jt_known(b->energy) && b->energy < a->energy) || ticks > 2 * span->ms + JT_SECOND;
    return reset || span->ms > LONGEST_SUM ? JT_UNKNOWN : ticks;
}

/* The mean, in millionths, of a sum that gains `full` a tick at most. Beyond that, it was reset. */
static int64_t mean_of(const struct span *span, int64_t before, int64_t after, int64_t full)
{
    int64_t gain = growth(before, after);
    if (span->ticks <= 0 || gain > full * (span->ticks + span->ticks / 10 + 100))
        return JT_UNKNOWN;
    return jt_scale(gain, JT_MILLION, full * span->ticks);
}

/* The mean over a partition's dies. *summed says whether it comes from sums. */
static int64_t partition_load(const struct jt_amd_socket *socket, const struct span *span, int p, bool *summed)
{
    bool one_row = span->after->version == 9;
    int row = one_row ? 0 : p, first = one_row ? p * socket->dies_each : 0;
    if (socket->dies_each < 1 || first + socket->dies_each > JT_AMD_DIES)
        return JT_UNKNOWN;
    int64_t total = 0;
    *summed = jt_known(span->after->die_sum[row][first]);
    for (int d = first; d < first + socket->dies_each; d++) {
        int64_t load = *summed ? mean_of(span, span->before->die_sum[row][d], span->after->die_sum[row][d], 100)
                               : jt_gpu_percent(span->after->die_percent[row][d]);
        if (!jt_known(load))
            return JT_UNKNOWN;
        total += load;
    }
    return jt_scale(total, 1, socket->dies_each);
}

/* The limits overlap, so the longest is taken. Some firmware copies the tick count into one. */
static int64_t throttled_share(const struct span *span)
{
    int64_t share = JT_UNKNOWN;
    for (int i = 0; i < JT_AMD_RESIDENCIES; i++)
        if (span->after->residency[i] != span->after->ticks)
            share = jt_max(share, mean_of(span, span->before->residency[i], span->after->residency[i], 1));
    return share;
}

static void add_load(struct jt_amd_socket *socket, const struct span *span, int p)
{
    const struct jt_amd_metrics *a = span->before, *b = span->after;
    struct jt_meter *meters = socket->gpus[p]->meters;
    bool summed = jt_known(b->busy_sum);
    int64_t busy, memory = JT_UNKNOWN; /* memory traffic is the socket's, and says nothing about a partition */
    if (socket->partitions > 1) {
        busy = partition_load(socket, span, p, &summed);
    } else {
        busy = summed ? mean_of(span, a->busy_sum, b->busy_sum, 100) : jt_gpu_percent(b->busy_percent);
        memory = jt_known(b->memory_sum) ? mean_of(span, a->memory_sum, b->memory_sum, 100)
                                         : jt_gpu_percent(b->memory_percent);
    }
    socket->sampled |= !summed && jt_known(busy);
    int64_t watched = summed ? span->ms : span->instant_ms;
    if (!jt_known(busy) || !watched)
        return;
    jt_gpu_weigh(&meters[JT_WATCHED], watched, JT_MILLION);
    jt_gpu_weigh(&meters[JT_BUSY], watched, busy);
    jt_gpu_weigh(&meters[JT_MEMORY_BUSY], watched, memory);
    jt_gpu_weigh(&meters[JT_THROTTLED], watched, throttled_share(span));
}

/* Each partition gets an equal part, so that together they have the socket's energy once. */
static void add_energy(struct jt_amd_socket *socket, const struct span *span, int64_t microwatts)
{
    struct jt_counter counter = { .last = jt_or(span->before->energy, 0), .set = jt_known(span->before->energy) };
    int64_t step =
        jt_counter_step(&counter, span->after->energy, 0, JT_MOST_GPU_WATTS * ENERGY_PER_JOULE, span->ms);
    int64_t gain = jt_scale(step, JT_MILLION, ENERGY_PER_JOULE);
    if (!jt_known(span->after->energy)) {
        gain = jt_scale(microwatts, span->instant_ms, JT_SECOND);
        socket->sampled |= jt_known(microwatts);
    }
    if (!jt_known(gain) || !span->ms)
        return;
    int64_t unit = 1000 * (int64_t)socket->partitions, given = socket->microjoules / unit;
    socket->microjoules += gain;
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            jt_meter_add(&socket->gpus[p]->meters[JT_ENERGY], socket->microjoules / unit - given);
}

void jt_amd_socket_read(struct jt_amd_socket *socket, int64_t now, int64_t longest_step)
{
    struct jt_amd_metrics metrics;
    int64_t microwatts;
    if (now < socket->retry.at)
        return;
    if (!read_metrics(socket, &metrics, &microwatts)) {
        jt_retry_later(&socket->retry, now);
        return;
    }
    struct span span = { .before = jt_known(socket->read_at) ? &socket->last : &metrics,
                         .after = &metrics,
                         .ms = now - jt_or(socket->read_at, now) };
    span.ticks = ticks_between(&span);
    span.instant_ms = jt_min(span.ms, socket->retry.pause ? JT_SECOND : longest_step);
    socket->retry = (struct jt_retry){ 0 };
    socket->sampled = false;
    for (int p = 0; p < JT_AMD_PARTITIONS; p++)
        if (socket->gpus[p])
            add_load(socket, &span, p);
    add_energy(socket, &span, microwatts);
    socket->last = metrics;
    socket->read_at = now;
}

void jt_amd_socket_describe(struct jt_amd_socket *socket, int partition, struct jt_buffer *text)
{
    struct jt_amd_metrics m;
    int64_t microwatts;
    read_metrics(socket, &m, &microwatts);
    bool summed = jt_known(m.busy_sum), sampled = jt_known(jt_gpu_percent(m.busy_percent));
    if (socket->partitions > 1) {
        summed = false;
        sampled = jt_known(partition_load(socket, &(struct span){ &m, &m }, partition, &summed));
        jt_buffer_printf(text, "partition %d of %d; ", partition + 1, socket->partitions);
    }
    if (m.version)
        jt_buffer_printf(text, "gpu_metrics 1.%d; ", m.version);
    else
        jt_buffer_puts(text, "no gpu_metrics of a known version; ");
    const char *load = sampled ? "sampled" : "not measured";
    const char *power = jt_known(microwatts) ? "from power" : "not measured";
    jt_buffer_printf(text, "utilization %s; energy %s", summed ? "accumulated" : load,
                     jt_known(m.energy) ? "counted" : power);
}
