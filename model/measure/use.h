/* use.h: what a run, or one of its nodes, did with what it held. Any number may be unknown. */
#pragma once

#include "record/observation.h"

#define JT_IDLE_GPU_PPM 1000 /* a mean of 0.1 %: what a driver's own housekeeping may show */

#define JT_USE_FIELDS(FIELD) \
    FIELD(cpu_used_us, COUNT) \
    FIELD(cpu_capped_us, COUNT)    /* in measured intervals, and at most the allocated cores in each */ \
    FIELD(cpu_available_us, COUNT) /* allocated cores times those intervals */ \
    FIELD(cpu_partial, FLAG)       /* cpu_used_us misses a node or the run's end */ \
    FIELD(memory_peak_bytes, COUNT) \
    FIELD(memory_node_peak_bytes, COUNT) \
    FIELD(memory_bound_bytes, COUNT) \
    FIELD(memory_least_bytes, COUNT) /* known only where the peak is not */ \
    FIELD(memory_cache_peak_bytes, COUNT) \
    FIELD(memory_partial, FLAG)  /* the peak misses a node */ \
    FIELD(cpu_stated, FLAG)      /* the figure is the scheduler's, not a collector's */ \
    FIELD(memory_stated, FLAG)   /* the same */ \
    FIELD(gpu_stated, FLAG)      /* the same */ \
    FIELD(energy_stated, FLAG)   /* the same */ \
    FIELD(memory_in_doubt, FLAG) /* a reader without a version stored it, so it may be either bound */ \
    FIELD(gpus_measured, COUNT) \
    FIELD(gpus_idle, COUNT) \
    FIELD(gpu_load_ppm, COUNT) /* the sum of the measured devices' mean utilizations */ \
    FIELD(gpu_memory_peak_bytes, COUNT) \
    FIELD(io_read_bytes, COUNT) \
    FIELD(io_write_bytes, COUNT) \
    FIELD(io_syscall_read_bytes, COUNT) \
    FIELD(io_syscall_write_bytes, COUNT) \
    FIELD(energy_mj, COUNT)  /* of its GPUs, and of the nodes that it had alone */ \
    FIELD(covered_ms, COUNT) /* node time with samples */ \
    FIELD(held_ms, COUNT)    /* node time in all */
struct jt_use {
    JT_USE_FIELDS(JT_MEMBER)
};
extern const struct jt_field jt_use_fields[];

/* For a struct of counts and flags: adds each count of part to total, and sets each flag that part has. */
void jt_amounts_add(const struct jt_field *fields, void *total, const void *part);
/* Adds the amounts of part to total, and keeps the higher of each peak. */
void jt_use_add(struct jt_use *total, const struct jt_use *part);

/* Whether a scheduler gave only bounds for the memory peak. */
bool jt_use_has_only_bounds(const struct jt_use *use);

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
