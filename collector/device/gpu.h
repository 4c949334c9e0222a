/* gpu.h: what a scheduler hands out as one GPU, of either maker: a card, an APU, or a part of one. */
#pragma once

#include "collector/device/meter.h"

enum jt_gpu_meter {
    JT_WATCHED,
    JT_BUSY,
    JT_MEMORY_BUSY,
    JT_SM_ACTIVE,
    JT_OCCUPANCY,
    JT_THROTTLED,
    JT_ENERGY,
    JT_GPU_METERS
};

#define JT_MOST_GPU_WATTS 5000
/* A reading of an instant stands for the time since the last one, but not for a stall of the collector. */
#define JT_LONGEST_STEP(interval) jt_max(2 * (interval), 5000)

struct jt_gpu_holder {
    struct jt_gpu_holder *next;
    bool assigned; /* rather than found by its processes */
    bool intruded; /* a job that was not given the GPU has used it */
};

struct jt_gpu {
    char address[20];        /* PCI, as 0000:01:00.0; the parts of one card share it */
    char uuid[96], file[32]; /* empty where it has none */
    char type[24];           /* as Slurm sites call it, such as "mi300a"; or empty */
    bool apu;                /* it has no memory of its own */
    bool nvidia;
    int64_t memory_bytes;                  /* what the driver offers on it; 0 if it does not say */
    unsigned card, part;                   /* its maker's reader knows it by these */
    int64_t kfd_id;                        /* what AMD's driver calls it */
    struct jt_meter meters[JT_GPU_METERS]; /* µs, and mJ */

    struct jt_gpu_holder *holders; /* the jobs that have it, the earliest first */
    struct jt_meter energy_given;  /* to any of them */
};

/* Adds `share`, in millionths, of a watched time to a meter. Ignores an unknown share. */
static inline void jt_gpu_weigh(struct jt_meter *meter, int64_t watched_ms, int64_t share)
{
    if (jt_known(share))
        jt_meter_add(meter, jt_scale(watched_ms * 1000, jt_min(share, JT_MILLION), JT_MILLION));
}

/* In millionths. Firmware says "no value" with a number above 100. */
static inline int64_t jt_gpu_percent(int64_t percent)
{
    return percent >= 0 && percent <= 100 ? percent * 10000 : JT_UNKNOWN;
}
