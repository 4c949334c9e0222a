/* amd_socket.h: the load and energy of one AMD card or APU, and of each of its partitions. */
#pragma once

#include "collector/device/amd_metrics.h"
#include "collector/device/gpu.h"
#include "collector/device/kept_file.h"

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
