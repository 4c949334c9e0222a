/* gres.h: what a run holds besides CPUs, memory and its count of whole GPUs. A record keeps it in `gres`, as a
 * sorted list such as "gpu:1g.10gb=1,gpu:3g.40gb=1,npu=2,shard=4". GPUs are listed by type only where `gpus` and
 * `gpu_types` do not already tell how many there are of each. */
#pragma once

#include "lib/base/text.h"
#include "model/run/sched_record.h"

enum jt_gres_kind {
    JT_GRES_GPU_TYPE,  /* so many of the run's whole GPUs are of this type */
    JT_GRES_GPU_SHARE, /* Slurm's shard or mps. No record says how many make one GPU. */
    JT_GRES_UNKNOWN,   /* it may be an accelerator */
};

struct jt_gres {
    char *name; /* of a type of GPU, without "gpu:" */
    enum jt_gres_kind kind;
    int64_t count;
};

/* Starts as { 0 }. */
struct jt_gres_list {
    struct jt_gres *items;
    size_t count;
};
void jt_gres_list_free(struct jt_gres_list *list);

/* Adds to the count of a resource, named as in a record. Disk space and the like are passed over. */
void jt_gres_add(struct jt_gres_list *list, const char *name, int64_t count);
/* Gives the list to a record. `gpus` is the total that the scheduler states, and may be unknown. */
void jt_gres_store(struct jt_sched_record *record, struct jt_gres_list *list, int64_t gpus);

struct jt_gres_list jt_gres_of(const struct jt_sched_record *record);
/* Whether it holds a GPU, a share of one, or something that may be one. */
bool jt_holds_gpus(const struct jt_sched_record *record);
/* Some sites share out GPUs by their memory, as gpu_mem or vram. Held alone, that is an unknown resource. */
bool jt_gres_is_gpu_memory(const char *name);
