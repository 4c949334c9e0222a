#include "collector/ship/thin.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"
#include "record/chunk.h"
#include "record/metrics.h"
#include "record/observation.h"
#include "record/spool.h"

/* Files are thinned in groups, small enough for memory. A file that came of N thinnings is named TIME-RANDOM.tN. */
#define GROUP_BYTES (256 * JT_KIB)
enum { GROUP_LEAST_FILES = 4, LEVELS = 3 };

/* A step's gauge is a running peak, so its last sample is enough. */
static bool keeps_peak(const struct jt_column *column)
{
    return jt_is_gauge(column->metric) && jt_metric_row(column->metric)->scope != JT_PER_STEP;
}

static int by_time(const void *a, const void *b)
{
    return jt_compare(((const struct jt_point *)a)->at, ((const struct jt_point *)b)->at);
}

static size_t highest(const struct jt_column *column)
{
    size_t best = 0;
    for (size_t i = 1; i < column->count; i++)
        if (column->points[i].value >= column->points[best].value)
            best = i;
    return best;
}

/* A gauge's sample stands for the time since the one before, so that one is kept too, or the peak would widen. */
static void mark_peak(struct jt_column *marks, const struct jt_column *column)
{
    size_t peak = highest(column);
    *JT_PUSH(marks->points, marks->count) = column->points[peak];
    *JT_PUSH(marks->points, marks->count) = column->points[peak ? peak - 1 : 0];
}

/* Reports look for the peak of a host's total GPU memory, to which an APU adds a gauge of the host. Huge pages
 * are added to such a gauge. */
static void mark_peak_with_gpus(struct jt_column *marks, const struct jt_series *series, enum jt_metric gauge)
{
    struct jt_column sum = { 0 };
    for (const struct jt_column *column = series->columns; column < series->columns + series->count; column++)
        if (column->metric == JT_GPU_MEMORY || column->metric == gauge ||
            (column->metric == JT_MEMORY_HUGE && gauge != JT_GPU_MEMORY))
            memcpy(jt_column_extend(&sum, column->count), column->points, column->count * sizeof *column->points);
    JT_SORT(sum.points, sum.count, by_time);
    size_t kept = 0;
    for (size_t i = 0; i < sum.count; i++)
        if (kept && sum.points[kept - 1].at == sum.points[i].at)
            sum.points[kept - 1].value = jt_add(sum.points[kept - 1].value, sum.points[i].value);
        else
            sum.points[kept++] = sum.points[i];
    sum.count = kept;
    if (kept)
        mark_peak(marks, &sum);
    free(sum.points);
}

/* All gauges keep the same instants, so that every sum of them is one that did occur. */
static int64_t thin_series(struct jt_series *series)
{
    struct jt_column marks = { 0 };
    int64_t left_out = 0;
    for (size_t c = 0; c < series->count; c++)
        if (keeps_peak(&series->columns[c]))
            mark_peak(&marks, &series->columns[c]);
    mark_peak_with_gpus(&marks, series, JT_GPU_MEMORY);
    mark_peak_with_gpus(&marks, series, JT_MEMORY_NEED);
    mark_peak_with_gpus(&marks, series, JT_MEMORY_BOUND);
    JT_SORT(marks.points, marks.count, by_time);
    for (struct jt_column *column = series->columns; column < series->columns + series->count; column++) {
        size_t kept = 0, top = highest(column);
        bool gauge = keeps_peak(column);
        for (size_t i = 0; i < column->count; i++) {
            bool marked = gauge && jt_column_has(&marks, column->points[i].at);
            if (marked || i == 0 || i == top || i + 1 == column->count)
                column->points[kept++] = column->points[i];
        }
        if (column->metric == JT_CPU_USED)
            left_out += (int64_t)(column->count - kept);
        column->count = kept;
    }
    free(marks.points);
    return left_out;
}

int64_t jt_thin_records(const struct jt_buffer *records, struct jt_buffer *out)
{
    jt_auto(jt_observations) all = { 0 };
    struct jt_record record;
    struct jt_error ignored; /* damaged bytes are copied, and ingest reports them */
    for (size_t at = 0; at < records->size; at += record.size) {
        int status = jt_record_read(records->data + at, records->size - at, &record, &ignored);
        if (status < 0 || record.type != JT_RECORD_CHUNK || jt_observations_add(&all, &record, &ignored) < 0)
            jt_buffer_add(out, record.bytes, record.size);
    }
    int64_t left_out = 0;
    for (size_t i = 0; i < all.count; i++) {
        jt_series_sort(&all.items[i].series);
        left_out += thin_series(&all.items[i].series);
        jt_chunk_write(out, &all.items[i].subject, &all.items[i].series);
    }
    return left_out;
}

static int level_of(const char *name)
{
    const char *mark = strstr(name, ".t");
    return mark && mark[2] >= '1' && mark[2] <= '9' ? mark[2] - '0' : 0;
}

struct group {
    struct jt_strings names;
    struct jt_buffer records;
    int64_t on_disk;
};

/* The thinned file is on disk before the others are removed. Returns the bytes freed. */
static int64_t replace_group(int dir, struct group *group, int level, int64_t *samples)
{
    jt_auto(jt_buffer) thin = { 0 };
    struct jt_error ignored;
    int64_t left_out = jt_thin_records(&group->records, &thin), freed = 0;
    int64_t gain = group->on_disk - jt_spool_on_disk((int64_t)thin.size);
    const char *first = group->names.items[0];
    jt_autofree char *name = jt_format("%.*s-%016" PRIx64 ".t%d" JT_SPOOL_SUFFIX, (int)strcspn(first, "-."), first,
                                       jt_random(), (int)jt_min(level + 1, LEVELS));
    if (gain > 0 && jt_file_replace(dir, name, thin.data, thin.size, true, &ignored) == 0) {
        for (size_t i = 0; i < group->names.count; i++)
            jt_spool_remove(dir, group->names.items[i], &ignored);
        *samples += left_out;
        freed = gain;
    }
    jt_strings_free(&group->names);
    jt_buffer_free(&group->records);
    group->on_disk = 0;
    return freed;
}

/* Another user's file stays as it is, because a file's owner says whose runs it holds. */
static void add_to_group(int dir, const char *name, struct group *group)
{
    jt_auto(jt_buffer) file = { 0 };
    struct jt_error ignored;
    uid_t owner;
    if (jt_spool_read(dir, name, &file, &owner, &ignored) == 0 && owner == geteuid()) {
        jt_strings_push(&group->names, jt_strdup(name));
        jt_buffer_add(&group->records, file.data, file.size);
        group->on_disk += jt_spool_on_disk((int64_t)file.size);
    }
}

/* Thins the files that have been thinned at most `level` times. Returns the bytes freed. */
static int64_t thin_level(int dir, int level, int64_t wanted, int64_t *samples)
{
    jt_auto(jt_strings) names = { 0 };
    struct jt_error ignored;
    struct group group = { 0 };
    int64_t freed = 0;
    jt_spool_list(dir, &names, &ignored);
    for (size_t i = 0; i < names.count && freed < wanted; i++) {
        if (level_of(names.items[i]) <= level)
            add_to_group(dir, names.items[i], &group);
        bool full = group.on_disk >= GROUP_BYTES && group.names.count >= (level ? GROUP_LEAST_FILES : 1);
        if (full || group.records.size >= 16 * GROUP_BYTES || (i + 1 == names.count && group.names.count))
            freed += replace_group(dir, &group, level, samples);
    }
    return freed;
}

void jt_thin_spool(int dir, int64_t wanted, int64_t *samples)
{
    for (int level = 0; level <= LEVELS && wanted > 0; level++)
        wanted -= thin_level(dir, level, wanted, samples);
}
