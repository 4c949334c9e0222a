#include "record/recorder.h"

#include "lib/base/cleanup.h"
#include "lib/base/times.h"
#include "record/chunk.h"

#define FAST_START (30 * JT_SECOND) /* for this long, a job is sampled every second */
#define EARLY 200 /* ms; readings come about once a second, and one just short of its time will do */
/* The last sample may follow the one before by a millisecond. If only it were exact, it would show a spike. */
enum { EXACT_SAMPLES = 2 };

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
    /* The clock's offset is fixed when the job is first seen, so that setting the clock cannot distort a rate. */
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

/* Adds a sample of what was noted since the last one. Returns its time, or the last one's if there was nothing. */
static int64_t add_latest(const struct jt_recorder *recorder, struct jt_series *samples)
{
    int64_t at = recorder->sampled_at;
    for (size_t i = 0; i < recorder->latest.count; i++) {
        const struct jt_column *column = &recorder->latest.columns[i];
        if (!jt_known(column->points[0].value))
            continue;
        at = jt_max(recorder->read_at, recorder->sampled_at + 1);
        jt_series_add(samples, column->metric, column->device, at, column->points[0].value);
    }
    return at;
}

void jt_recorder_sample(struct jt_recorder *recorder)
{
    int64_t now = jt_monotonic_ms();
    recorder->next_sample = now + (now - recorder->began < FAST_START ? JT_SECOND : recorder->facts.interval_ms);
    recorder->sampled_at = add_latest(recorder, &recorder->samples);
    for (size_t i = 0; i < recorder->latest.count; i++)
        recorder->latest.columns[i].points[0].value =
            JT_UNKNOWN; /* the column stays, to spare allocating it again */
}

void jt_recorder_preview(const struct jt_recorder *recorder, struct jt_buffer *records)
{
    jt_auto(jt_series) latest = { 0 };
    int64_t at = add_latest(recorder, &latest);
    jt_chunk_write(records, &recorder->subject, &recorder->samples);
    jt_chunk_write(records, &recorder->subject, &latest);
    jt_event_write(records, &recorder->subject, at, &recorder->facts);
}

static void keep_last(struct jt_column *kept, const struct jt_column *column)
{
    for (size_t i = column->count > EXACT_SAMPLES ? column->count - EXACT_SAMPLES : 0; i < column->count; i++) {
        if (kept->count < EXACT_SAMPLES)
            jt_column_extend(kept, 1);
        else
            kept->points[0] = kept->points[1];
        kept->points[kept->count - 1] = column->points[i];
    }
}

void jt_rounding_keep(struct jt_series *exact, const struct jt_series *samples)
{
    for (size_t c = 0; c < samples->count; c++) {
        const struct jt_column *column = &samples->columns[c];
        if (jt_metric_row(column->metric)->round_to > 1)
            keep_last(jt_series_column(exact, column->metric, column->device), column);
    }
}

/* A counter's last digits are noise, and would be a quarter of all that is stored. The counter itself is rounded,
 * not its rise, so errors do not add up. */
static void round_samples(struct jt_series *exact, struct jt_series *samples)
{
    jt_rounding_keep(exact, samples);
    for (size_t c = 0; c < samples->count; c++) {
        const struct jt_column *column = &samples->columns[c];
        int64_t unit = jt_metric_row(column->metric)->round_to;
        for (size_t i = 0; unit > 1 && i < column->count; i++)
            column->points[i].value -= column->points[i].value % unit;
    }
}

void jt_rounding_undo(const struct jt_series *exact, struct jt_series *samples)
{
    for (size_t c = 0; c < exact->count; c++) {
        const struct jt_column *column = &exact->columns[c];
        int64_t unit = jt_metric_row(column->metric)->round_to;
        for (const struct jt_point *point = column->points; point < column->points + column->count; point++)
            if (unit > 1 && point->value % unit)
                jt_series_add(samples, column->metric, column->device, point->at, point->value);
    }
    jt_series_sort(samples);
}

void jt_recorder_flush(struct jt_recorder *recorder, struct jt_buffer *records)
{
    round_samples(&recorder->exact, &recorder->samples);
    if (recorder->facts.ended)
        jt_rounding_undo(&recorder->exact, &recorder->samples);
    jt_chunk_write(records, &recorder->subject, &recorder->samples);
    jt_series_free(&recorder->samples);
    if (recorder->facts_changed)
        jt_event_write(records, &recorder->subject, jt_max(recorder->sampled_at, recorder->read_at),
                       &recorder->facts);
    recorder->facts_changed = false;
}

void jt_recorder_finish(struct jt_recorder *recorder, struct jt_buffer *records)
{
    jt_recorder_sample(recorder);
    recorder->facts.ended = recorder->facts_changed = true;
    jt_recorder_flush(recorder, records);
}
