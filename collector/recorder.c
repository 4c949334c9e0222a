#include "collector/recorder.h"

#include <stdlib.h>

#include "common/chunk.h"
#include "common/number.h"
#include "common/times.h"
#include "common/units.h"

#define CLOSE_WATCH (30 * JT_SECOND)
#define EARLY 200 /* ms; readings come about once a second, and one just short of its time will do */

void jt_recorder_init(struct jt_recorder *recorder, const struct jt_subject *subject, int64_t interval_ms)
{
    int64_t now = jt_monotonic_ms(), wall = jt_now_ms();
    *recorder = (struct jt_recorder){ .subject = *subject,
                                      .facts_changed = true,
                                      .began = now,
                                      .next_sample = now,
                                      .read_at = wall,
                                      .sampled_at = wall - 1,
                                      .clock_offset = wall - now };
    jt_fields_init(jt_event_fields, &recorder->facts);
    recorder->facts.interval_ms = interval_ms;
}

void jt_recorder_free(struct jt_recorder *recorder)
{
    jt_fields_free(jt_event_fields, &recorder->facts);
    jt_series_free(&recorder->latest);
    jt_series_free(&recorder->samples);
    jt_series_free(&recorder->exact);
}

void jt_recorder_note(struct jt_recorder *recorder, enum jt_metric metric, unsigned device, int64_t value)
{
    if (value < 0)
        return;
    /* The wall clock as it ran when the job was first seen: setting the clock cannot bend a rate. */
    recorder->read_at = jt_monotonic_ms() + recorder->clock_offset;
    const struct jt_column *column = jt_series_find(&recorder->latest, metric, device);
    if (column)
        column->points[0].value = jt_max(column->points[0].value, value);
    else
        jt_series_add(&recorder->latest, metric, device, 0, value);
}

bool jt_recorder_is_due(const struct jt_recorder *recorder)
{
    return jt_monotonic_ms() + EARLY >= recorder->next_sample;
}

void jt_recorder_sample(struct jt_recorder *recorder)
{
    int64_t now = jt_monotonic_ms();
    recorder->next_sample = now + (now - recorder->began < CLOSE_WATCH ? JT_SECOND : recorder->facts.interval_ms);
    int64_t at = jt_max(recorder->read_at, recorder->sampled_at + 1);
    for (size_t i = 0; i < recorder->latest.count; i++) {
        const struct jt_column *column = &recorder->latest.columns[i];
        if (!jt_known(column->points[0].value))
            continue;
        recorder->sampled_at = at;
        jt_series_add(&recorder->samples, column->metric, column->device, at, column->points[0].value);
        column->points[0].value = JT_UNKNOWN; /* the column stays, which spares allocating it again */
    }
}

/* A counter's last digits are noise, and would be a quarter of all that is stored. What efficiencies and peaks are
 * worked out from, sample by sample, is never rounded. */
static int64_t unit_of(unsigned metric)
{
    switch (metric) {
    case JT_CPU_SYSTEM:
    case JT_CPU_THROTTLED:
    case JT_CPU_PRESSURE:
    case JT_MEMORY_PRESSURE:
    case JT_IO_PRESSURE:
    case JT_STEP_CPU:
    case JT_GPU_MEMORY_BUSY:
    case JT_GPU_SM_ACTIVE:
    case JT_GPU_OCCUPANCY:
    case JT_GPU_THROTTLED:
        return 10000; /* µs */
    case JT_IO_SYSCALL_READ:
    case JT_IO_SYSCALL_WRITE:
    case JT_NODE_FS_READ:
    case JT_NODE_FS_WRITE:
    case JT_NODE_RECEIVED:
    case JT_NODE_SENT:
        return JT_KIB;
    case JT_GPU_ENERGY:
    case JT_NODE_ENERGY:
        return 1000; /* mJ */
    default:
        return 1;
    }
}

/* The counter itself is rounded, not its rise, so errors do not add up. */
static void round_samples(struct jt_recorder *recorder)
{
    for (size_t c = 0; c < recorder->samples.count; c++) {
        const struct jt_column *column = &recorder->samples.columns[c];
        int64_t unit = unit_of(column->metric);
        if (unit == 1)
            continue;
        struct jt_column *exact = jt_series_column(&recorder->exact, column->metric, column->device);
        *(exact->count ? exact->points : jt_column_extend(exact, 1)) = column->points[column->count - 1];
        for (size_t i = 0; i < column->count; i++)
            column->points[i].value -= column->points[i].value % unit;
    }
}

/* Of two values for one instant the higher counts, even if the other was shipped long ago. */
static void add_exact_ends(struct jt_recorder *recorder)
{
    for (size_t c = 0; c < recorder->exact.count; c++) {
        const struct jt_column *column = &recorder->exact.columns[c];
        if (column->points->value % unit_of(column->metric))
            jt_series_add(&recorder->samples, column->metric, column->device, column->points->at,
                          column->points->value);
    }
    jt_series_settle(&recorder->samples);
}

static void write_out(struct jt_recorder *recorder, struct jt_buffer *records)
{
    jt_chunk_write(records, &recorder->subject, &recorder->samples);
    jt_series_free(&recorder->samples);
    if (recorder->facts_changed)
        jt_event_write(records, &recorder->subject, jt_max(recorder->sampled_at, recorder->read_at),
                       &recorder->facts);
    recorder->facts_changed = false;
}

void jt_recorder_flush(struct jt_recorder *recorder, struct jt_buffer *records)
{
    round_samples(recorder);
    write_out(recorder, records);
}

void jt_recorder_finish(struct jt_recorder *recorder, struct jt_buffer *records)
{
    jt_recorder_sample(recorder);
    round_samples(recorder);
    add_exact_ends(recorder);
    recorder->facts.ended = recorder->facts_changed = true;
    write_out(recorder, records);
}
