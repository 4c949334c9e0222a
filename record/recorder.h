/* recorder.h: turns readings of one job on one host into samples and records. The daemon and `jobtally run`
 * share it. A job is read more often than it is sampled, so that its last reading is a fresh one. */
#pragma once

#include "record/event.h"
#include "record/metrics.h"
#include "record/series.h"

struct jt_recorder {
    struct jt_subject subject;
    struct jt_event facts; /* its owner fills these in, and sets facts_changed */
    bool facts_changed;
    struct jt_series latest;     /* one point per column: what the next sample will hold, or unknown */
    struct jt_series samples;    /* not yet flushed */
    struct jt_series exact;      /* the last samples of rounded counters, unrounded */
    int64_t began, next_sample;  /* monotonic */
    int64_t read_at, sampled_at; /* wall clock */
    int64_t clock_offset;
};

void jt_recorder_init(struct jt_recorder *recorder, const struct jt_subject *subject, int64_t interval_ms);
void jt_recorder_free(struct jt_recorder *recorder);

/* Keeps the highest value since the last sample, which for a counter is the newest. Ignores unknown values. */
void jt_recorder_note(struct jt_recorder *recorder, enum jt_metric metric, unsigned device, int64_t value);
/* Every second at first, then once an interval. */
bool jt_recorder_is_due(const struct jt_recorder *recorder);
/* Makes a sample of what was noted since the last one, at the time of the last note. */
void jt_recorder_sample(struct jt_recorder *recorder);
/* Appends all that is not flushed yet, with a sample of the latest notes, and changes nothing. */
void jt_recorder_preview(const struct jt_recorder *recorder, struct jt_buffer *records);
/* Appends the samples so far, and an event if the facts have changed. Some counters are rounded down. */
void jt_recorder_flush(struct jt_recorder *recorder, struct jt_buffer *records);
/* The last sample, every counter's last value unrounded, and the event that ends the observation. */
void jt_recorder_finish(struct jt_recorder *recorder, struct jt_buffer *records);

/* For a job that an earlier collector sampled. Keeps in `exact` the last points of the rounded columns of
 * `samples`. */
void jt_rounding_keep(struct jt_series *exact, const struct jt_series *samples);
/* Adds what was kept, for an observation that ends. Of two values for one instant the higher counts, even if the
 * other was shipped long ago. */
void jt_rounding_undo(const struct jt_series *exact, struct jt_series *samples);
