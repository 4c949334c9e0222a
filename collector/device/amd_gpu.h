/* amd_gpu.h: the node's AMD GPUs and APUs and their processes, through the kernel driver's files, with no ROCm. */
#pragma once

#include "collector/device/amd_socket.h"
#include "collector/process/proc.h"

struct jt_amd {
    struct jt_amd_gpu {
        struct jt_gpu gpu; /* its `card` is a place in `sockets` */
        int64_t kfd_id, place, device_id, dies;
    } * items; /* in Slurm's order: item i is the GPU of index i */
    size_t count;
    struct jt_amd_socket *sockets;
    size_t socket_count;
    int processes_fd;
    struct jt_pids processes; /* that have the driver open */
    int64_t listed_at;
};

void jt_amd_open(struct jt_amd *amd, const char *sysfs_root);
void jt_amd_close(struct jt_amd *amd);
bool jt_amd_has_apu(const char *sysfs_root);

/* What these processes have allocated on one of amd's GPUs, or unknown. */
int64_t jt_amd_memory_of(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now);
/* Whether one of them has a queue on it. */
bool jt_amd_is_used_by(struct jt_amd *amd, const struct jt_gpu *gpu, const struct jt_pids *pids, int64_t now);
