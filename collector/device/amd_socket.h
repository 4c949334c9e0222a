/* amd_socket.h: the load and energy of one AMD card or APU, and of each of its partitions. */
#pragma once

#include "collector/device/gpu.h"

enum { JT_AMD_DIES = 8, JT_AMD_PARTITIONS = 8, JT_AMD_RESIDENCIES = 5 };

/* The driver's binary table, gpu_metrics. What it lacks, or marks as having no value, is unknown. */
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

struct jt_amd_socket {
    struct jt_gpu *gpus[JT_AMD_PARTITIONS]; /* by partition; NULL for one that is hidden from us */
    int partitions, dies_each;
    bool instinct; /* only on these is the energy counter of table 1.3 in a known unit */
    struct jt_kept_file table, busy, memory_busy, power;

    struct jt_amd_metrics last;
    int64_t read_at; /* monotonic; unknown if the next reading is a first one */
    bool sampled;    /* something was read as of an instant, so it should be read often */
    struct jt_retry retry;
    int64_t microjoules;
};

/* Sets the files and the partitions, once `gpus` is filled in. */
void jt_amd_socket_open(struct jt_amd_socket *socket, const char *sysfs_root, const char *address, int dies);
void jt_amd_socket_close(struct jt_amd_socket *socket);
void jt_amd_socket_read(struct jt_amd_socket *socket, int64_t now, int64_t longest_step);
void jt_amd_socket_describe(struct jt_amd_socket *socket, int partition, struct jt_buffer *text);
