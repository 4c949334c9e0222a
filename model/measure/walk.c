#include "model/measure/walk.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "lib/base/memory.h"

#define DEVICES_MAX 256
#define MEAN_SAMPLES_LEAST 3
#define MEAN_GAP_INTERVALS 7 /* a job with many processes has them read at every sixth sample */
#define BRIEFLY_SHARED 0.01  /* the previous job may linger for this share of the time */

static bool same_address(const struct jt_gpu_name *a, const struct jt_gpu_name *b)
{
    return a->length == b->length && (!a->length || memcmp(a->address, b->address, a->length) == 0);
}

static bool same_gpu(const struct jt_gpu_name *a, const struct jt_gpu_name *b)
{
    return a->number == b->number && same_address(a, b);
}

/* By device number. Returns how many. */
static unsigned names_in(const struct jt_observation *o, struct jt_gpu_name names[DEVICES_MAX])
{
    unsigned count = 0;
    for (const char *list = o->facts.gpu_addresses; list && *list && count < DEVICES_MAX; count++) {
        size_t length = strcspn(list, ",");
        names[count] = (struct jt_gpu_name){ length ? list : NULL, length, length ? 0 : count };
        for (unsigned i = 0; length && i < count; i++)
            names[count].number += same_address(&names[i], &names[count]);
        list += length + (list[length] == ',');
    }
    for (size_t c = 0; c < o->series.count; c++) {
        const struct jt_column *column = &o->series.columns[c];
        if (jt_metric_row(column->metric)->scope != JT_PER_GPU)
            continue;
        for (; count <= column->device && count < DEVICES_MAX; count++)
            names[count] = (struct jt_gpu_name){ .number = count };
    }
    return count;
}

struct jt_gpu_name *jt_gpu_names(const struct jt_slices *slices, size_t *count)
{
    static const struct jt_gpu_name disowned = { JT_DISOWNED_GPU, sizeof JT_DISOWNED_GPU - 1 };
    struct jt_gpu_name *distinct = NULL, names[DEVICES_MAX];
    *count = 0;
    for (size_t s = 0; s < slices->count; s++)
        for (unsigned i = 0, here = names_in(slices->items[s].observation, names); i < here; i++) {
            if (same_address(&names[i], &disowned))
                continue;
            size_t place = 0;
            while (place < *count && !same_gpu(&distinct[place], &names[i]))
                place++;
            if (place == *count && *count < DEVICES_MAX)
                *JT_PUSH(distinct, *count) = names[i];
        }
    return distinct;
}

/* The device number that names_in gives this GPU, or -1 if it is not among the observation's. */
static int device_of(const struct jt_observation *o, const struct jt_gpu_name *gpu)
{
    const char *list = o->facts.gpu_addresses;
    unsigned alike = 0;
    for (unsigned device = 0; list && *list && device < DEVICES_MAX; device++) {
        struct jt_gpu_name listed = { list, strcspn(list, ",") };
        if (!gpu->length && device == gpu->number)
            return listed.length ? -1 : (int)device;
        if (gpu->length && same_address(&listed, gpu) && alike++ == gpu->number)
            return (int)device;
        list += listed.length + (list[listed.length] == ',');
    }
    return gpu->length ? -1 : (int)gpu->number;
}

static const struct jt_column *column_in(const struct jt_observation *o, const struct jt_walk *walk)
{
    int device = walk->gpu ? device_of(o, walk->gpu) : (int)walk->device;
    return device < 0 ? NULL : jt_series_peek(&o->series, walk->metric, (unsigned)device);
}

static int64_t last_at(const struct jt_column *column)
{
    return column->points ? column->points[column->count - 1].at : column->last_at;
}

bool jt_walk_peek(struct jt_walk *walk)
{
    bool once = walk->gpu || jt_is_of_node(walk->metric) || jt_metrics[walk->metric].shared_by_ranks;
    while (walk->next < walk->slices->count) {
        const struct jt_slice *slice = &walk->slices->items[walk->next++];
        const struct jt_column *column = column_in(slice->observation, walk);
        if (!column)
            continue;
        int64_t from = slice->from, to = jt_min(slice->to, last_at(column));
        if (once && walk->observation &&
            strcmp(walk->observation->subject.host, slice->observation->subject.host) == 0)
            from = jt_max(from, walk->to);
        walk->observation = slice->observation;
        walk->column = column;
        walk->from = from;
        walk->to = jt_max(to, from);
        return true;
    }
    return false;
}

bool jt_walk_next(struct jt_walk *walk)
{
    return jt_walk_peek(walk) &&
           jt_series_find(&walk->observation->series, walk->column->metric, walk->column->device);
}

/* Counters never fall within an observation, so a lower reading is one that missed something. */
int64_t jt_counter_read(struct jt_counter_reader *reader, int64_t at)
{
    const struct jt_column *column = reader->column;
    for (; reader->place < column->count && column->points[reader->place].at <= at; reader->place++)
        reader->value = jt_max(reader->value, column->points[reader->place].value);
    if (reader->place == 0 || reader->place == column->count)
        return reader->value;
    const struct jt_point *next = &column->points[reader->place];
    int64_t rise = jt_max(next->value - reader->value, 0);
    return reader->value + jt_scale(rise, at - next[-1].at, next->at - next[-1].at);
}

int64_t jt_counter_at(const struct jt_column *column, int64_t at)
{
    return jt_counter_read(&(struct jt_counter_reader){ column }, at);
}

/* Whether the column's highest value is known, and lies between walk->from and walk->to. */
static bool holds_highest(const struct jt_walk *walk, const struct jt_column *column)
{
    return walk->observation->series.source && jt_known(column->highest) && !jt_known(walk->from) &&
           walk->to >= column->last_at;
}

int64_t jt_walk_rise(const struct jt_walk *walk, const struct jt_column *counter)
{
    if (holds_highest(walk, counter))
        return counter->highest;
    counter = jt_series_find(&walk->observation->series, counter->metric, counter->device);
    return jt_counter_at(counter, walk->to) - jt_counter_at(counter, walk->from);
}

int64_t jt_walk_count(struct jt_walk walk)
{
    int64_t total = JT_UNKNOWN;
    while (jt_walk_peek(&walk))
        total = jt_add(total, jt_walk_rise(&walk, walk.column));
    return total;
}

int64_t jt_walk_length(struct jt_walk walk)
{
    int64_t total = JT_UNKNOWN;
    while (jt_walk_peek(&walk))
        total = jt_add(total, jt_max(walk.to - jt_max(walk.from, walk.observation->first_at), 0));
    return total;
}

int64_t jt_walk_peak(struct jt_walk walk)
{
    struct jt_walk only = walk;
    if (walk.slices->count == 1 && jt_walk_peek(&only) && holds_highest(&only, only.column))
        return only.column->highest;
    struct jt_timeline timeline = { 0 };
    jt_walk_levels(walk, &timeline);
    return jt_timeline_finish(&timeline, INT64_MAX).peak;
}

/* The time for which a sample of a gauge stands. Returns false if that is none of the walk's. */
static inline bool stands_for(const struct jt_walk *walk, size_t place, int64_t *from, int64_t *to)
{
    const struct jt_point *point = &walk->column->points[place];
    *from = jt_max(place ? point[-1].at : point->at - 1, walk->from);
    *to = point->at < walk->to ? point->at : walk->to;
    return *from < walk->to;
}

void jt_walk_levels(struct jt_walk walk, struct jt_timeline *timeline)
{
    int64_t from, to;
    while (jt_walk_next(&walk))
        for (size_t i = jt_column_place(walk.column, walk.from);
             i < walk.column->count && stands_for(&walk, i, &from, &to); i++)
            jt_timeline_add(timeline, from, to, walk.column->points[i].value);
}

static bool is_active(int64_t rise, int64_t length_ms, int64_t per_second)
{
    return (__int128)rise * 1000 + length_ms / 2 >= (__int128)(per_second + 1) * length_ms;
}

void jt_walk_rates(struct jt_walk walk, int64_t above, struct jt_timeline *timeline)
{
    while (jt_walk_next(&walk)) {
        int64_t value = walk.column->points[0].value;
        for (size_t i = 1; i < walk.column->count; i++) {
            const struct jt_point *point = &walk.column->points[i];
            int64_t step = jt_max(point->value - value, 0), length = point->at - point[-1].at;
            int64_t level = jt_known(above) ? is_active(step, length, above) : jt_scale(step, JT_SECOND, length);
            jt_timeline_add(timeline, jt_max(point[-1].at, walk.from), MIN(point->at, walk.to), level);
            value += step;
        }
    }
}

double jt_walk_mean(struct jt_walk walk)
{
    /* Samples after a long gap are left out: thinning keeps only the highest, which would bias the mean. */
    int64_t longest = 0, first = INT64_MAX, last = 0;
    for (const struct jt_slice *s = walk.slices->items; s < walk.slices->items + walk.slices->count; s++) {
        int64_t interval = jt_sample_interval(s->observation);
        longest = jt_max(longest, jt_scale(interval, MEAN_GAP_INTERVALS, 1));
        first = jt_min(first, jt_max(s->from, s->observation->first_at));
        last = jt_max(last, jt_min(s->to, s->observation->last_at));
    }
    struct jt_timeline sampled = { 0 };
    size_t samples = 0;
    double area = 0;
    int64_t from, to;
    while (jt_walk_next(&walk))
        for (size_t i = jt_column_place(walk.column, walk.from);
             i < walk.column->count && stands_for(&walk, i, &from, &to); i++)
            if (from < to && to - from <= longest) {
                jt_timeline_add(&sampled, from, to, 0);
                area += (double)walk.column->points[i].value * (double)(to - from);
                samples++;
            }
    int64_t length = jt_timeline_finish(&sampled, 0).length;
    if (samples < MEAN_SAMPLES_LEAST || length < (last - first) / 2)
        return NAN;
    return area / (double)length;
}

bool jt_had_node_alone(const struct jt_slices *host_slices)
{
    struct jt_walk shared = JT_WALK(host_slices, JT_NODE_SHARED);
    int64_t shared_us = jt_walk_count(shared);
    return shared_us == 0 || jt_ratio(shared_us, jt_walk_length(shared)) / 1000 <= BRIEFLY_SHARED;
}
