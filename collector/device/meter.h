/* meter.h: the way from a device's raw counter to a job's total. Everything here starts as { 0 }. */
#pragma once

#include "lib/base/number.h"
#include "record/recorder.h"

#define JT_FRESH 200 /* ms; a reading this young serves every job that asks */
#define JT_WRAP_32 (INT64_C(1) << 32)

/* A counter as a device keeps it: it may wrap, or be reset. */
struct jt_counter {
    int64_t last, at;
    bool set;
};
/* How far it has moved since the last call. It wraps at `range`, or never if that is 0. Unknown the first time,
 * after a reset, and if the move is more than the device can do. An unknown `raw` changes nothing. */
int64_t jt_counter_step(struct jt_counter *counter, int64_t raw, int64_t range, int64_t most_per_second,
                        int64_t now);

/* The node's sum of such steps. It only grows. */
struct jt_meter {
    int64_t total, readings;
};
void jt_meter_add(struct jt_meter *meter, int64_t step); /* ignores an unknown step */
/* What the meter has gained since `seen`, which is brought up to date. Unknown if it was not read since. */
int64_t jt_meter_take(const struct jt_meter *meter, struct jt_meter *seen);

/* A job's column, which carries on from the last point in `earlier`. */
struct jt_share {
    struct jt_meter seen;
    int64_t sum;
};
struct jt_share jt_share_begin(const struct jt_meter *meter, const struct jt_series *earlier, enum jt_metric metric,
                               unsigned device);
void jt_share_note(struct jt_share *share, int64_t step, struct jt_recorder *recorder, enum jt_metric metric,
                   unsigned device);

/* A failing source is tried less and less often: after 2 s, 4 s ... and at last once an hour. */
struct jt_retry {
    int64_t at, pause;
};
void jt_retry_later(struct jt_retry *retry, int64_t now);
