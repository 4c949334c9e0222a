#include "record/recorder.h"

#include <stdlib.h>

#include "lib/base/number.h"
#include "lib/base/times.h"
#include "record/chunk.h"
#include "record/rounding.h"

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
    jt_rounding_apply(&recorder->exact, &recorder->samples);
    write_out(recorder, records);
}

void jt_recorder_finish(struct jt_recorder *recorder, struct jt_buffer *records)
{
    jt_recorder_sample(recorder);
    jt_rounding_apply(&recorder->exact, &recorder->samples);
    jt_rounding_undo(&recorder->exact, &recorder->samples);
    recorder->facts.ended = recorder->facts_changed = true;
    write_out(recorder, records);
}
