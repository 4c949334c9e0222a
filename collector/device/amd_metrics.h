/* amd_metrics.h: the amdgpu driver's binary table, gpu_metrics, in versions 1.3 to 1.9. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { JT_AMD_DIES = 8, JT_AMD_PARTITIONS = 8, JT_AMD_RESIDENCIES = 5 };

/* What the table lacks, or marks as having no value, is unknown. */
struct jt_amd_metrics {
    int version; /* the 3 of 1.3 */
    int64_t watts, busy_percent, memory_percent;
    int64_t energy;                        /* in 2^-16 J */
    int64_t ticks;                         /* of about 1 ms */
    int64_t busy_sum, memory_sum;          /* percent, added at each tick */
    int64_t residency[JT_AMD_RESIDENCIES]; /* ticks for which each limit held the clock down */
    /* 1.6 to 1.8 have a row for each partition. 1.9 has all dies in the first. */
    int64_t die_percent[JT_AMD_PARTITIONS][JT_AMD_DIES], die_sum[JT_AMD_PARTITIONS][JT_AMD_DIES];
};

/* Any other version gives version 0, with everything unknown. */
void jt_amd_metrics_parse(const unsigned char *table, size_t size, struct jt_amd_metrics *metrics);
