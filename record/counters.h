/* counters.h: one reading of the metrics that have a single column, indexed by enum jt_metric. */
#pragma once

#include "lib/base/number.h"
#include "record/metrics.h"

enum { JT_COUNTER_SLOTS = JT_IO_WRITE_CALLS + 1 };

struct jt_counters {
    int64_t of[JT_COUNTER_SLOTS];
};

static inline struct jt_counters jt_counters_unknown(void)
{
    struct jt_counters counters;
    for (unsigned i = 0; i < JT_COUNTER_SLOTS; i++)
        counters.of[i] = JT_UNKNOWN;
    return counters;
}

static inline void jt_counters_add(struct jt_counters *sum, const struct jt_counters *part)
{
    for (unsigned i = 0; i < JT_COUNTER_SLOTS; i++)
        sum->of[i] = jt_add(sum->of[i], part->of[i]);
}

static inline void jt_counters_raise(struct jt_counters *highest, const struct jt_counters *seen)
{
    for (unsigned i = 0; i < JT_COUNTER_SLOTS; i++)
        highest->of[i] = jt_max(highest->of[i], seen->of[i]);
}

static inline bool jt_is_io_counter(unsigned metric)
{
    return (metric >= JT_IO_READ && metric <= JT_IO_SYSCALL_WRITE) || metric == JT_IO_READ_CALLS ||
           metric == JT_IO_WRITE_CALLS;
}

static inline bool jt_is_gauge(unsigned metric)
{
    return (metric >= JT_MEMORY_NEED && metric <= JT_MEMORY_BOUND) || metric == JT_MEMORY_SWAP ||
           metric == JT_THREADS_READY || metric == JT_THREADS_BLOCKED;
}
