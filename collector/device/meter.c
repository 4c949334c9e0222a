#include "collector/device/meter.h"

#include "lib/base/times.h"

int64_t jt_counter_step(struct jt_counter *counter, int64_t raw, int64_t range, int64_t most_per_second,
                        int64_t now)
{
    if (raw < 0)
        return JT_UNKNOWN;
    struct jt_counter before = *counter;
    *counter = (struct jt_counter){ .last = raw, .at = now, .set = true };
    int64_t step = raw - before.last;
    if (step < 0)
        step += range;
    /* A reset looks like a wrap, but nearly always like one that was too quick. The added second allows for
     * counters that are updated in jumps. */
    int64_t most = jt_or(jt_scale(most_per_second, now - before.at + JT_SECOND, JT_SECOND), INT64_MAX);
    return before.set && step >= 0 && step <= most ? step : JT_UNKNOWN;
}

void jt_meter_add(struct jt_meter *meter, int64_t step)
{
    if (step < 0)
        return;
    meter->total = jt_add(meter->total, step);
    meter->readings++;
}

int64_t jt_meter_take(const struct jt_meter *meter, struct jt_meter *seen)
{
    int64_t step = meter->readings == seen->readings ? JT_UNKNOWN : meter->total - seen->total;
    *seen = *meter;
    return step;
}

struct jt_share jt_share_begin(const struct jt_meter *meter, const struct jt_series *earlier, enum jt_metric metric,
                               unsigned device)
{
    return (struct jt_share){ .seen = *meter, .sum = jt_or(jt_series_last(earlier, metric, device), 0) };
}

void jt_share_note(struct jt_share *share, int64_t step, struct jt_recorder *recorder, enum jt_metric metric,
                   unsigned device)
{
    if (jt_known(step))
        jt_recorder_note(recorder, metric, device, share->sum = jt_add(share->sum, step));
}

void jt_retry_later(struct jt_retry *retry, int64_t now)
{
    retry->pause = jt_min(jt_max(2 * retry->pause, 2 * JT_SECOND), JT_HOUR);
    retry->at = now + retry->pause;
}
