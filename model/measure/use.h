/* use.h: what a run, or one of its nodes, did with what it held. Any number may be unknown. */
#pragma once

#include "lib/base/fields.h"
#include "record/observation.h"

#define JT_IDLE_GPU_PPM 1000 /* a mean of 0.1 %: what a driver's own housekeeping may show */

struct jt_use {
    int64_t cpu_used_us;
    int64_t cpu_capped_us;    /* in measured intervals, and at most the allocated cores in each */
    int64_t cpu_available_us; /* allocated cores times those intervals */
    bool cpu_partial;         /* cpu_used_us misses a node or the run's end */
    int64_t memory_peak_bytes, memory_node_peak_bytes, memory_bound_bytes, memory_cache_peak_bytes;
    bool memory_partial;            /* the peak misses a node */
    bool cpu_stated, memory_stated; /* the figure is the scheduler's, not a collector's */
    int64_t gpus_measured, gpus_idle;
    int64_t gpu_load_ppm; /* the sum of the measured devices' mean utilizations */
    int64_t gpu_memory_peak_bytes;
    int64_t io_read_bytes, io_write_bytes, io_syscall_read_bytes, io_syscall_write_bytes;
    int64_t energy_mj;           /* of its GPUs, and of the nodes that it had alone */
    int64_t covered_ms, held_ms; /* node time with samples, and in all */
};
extern const struct jt_field jt_use_fields[];

/* For a struct of counts and flags: adds each count of part to total, and sets each flag that part has. */
void jt_amounts_add(const struct jt_field *fields, void *total, const void *part);
/* Adds the amounts of part to total, and keeps the higher of each peak. */
void jt_use_add(struct jt_use *total, const struct jt_use *part);

/* NaN if unknown. */
double jt_use_cpu_efficiency(const struct jt_use *use);
double jt_use_gpu_utilization(const struct jt_use *use);
double jt_use_coverage(const struct jt_use *use);

/* Elapsed time weighted by GPUs or MiB: the sums from which means over several runs are taken. Zero where nothing
 * was measured. */
struct jt_weights {
    int64_t gpu_busy_us, gpu_measured_us, memory_used_mib_ms, memory_held_mib_ms;
};
struct jt_weights jt_use_weights(const struct jt_use *use, int64_t elapsed_ms, int64_t memory_held_bytes);
void jt_weights_add(struct jt_weights *total, const struct jt_weights *part);
