#include "model/measure/use.h"

#include "lib/base/number.h"
#include "lib/base/units.h"

#define FIELD(member, kind) JT_FIELD(jt_use, member, kind),
const struct jt_field jt_use_fields[] = { JT_USE_FIELDS(FIELD){ 0 } };

void jt_amounts_add(const struct jt_field *fields, void *total, const void *part)
{
    for (const struct jt_field *field = fields; field->name; field++) {
        void *sum = (char *)total + field->offset;
        const void *amount = (const char *)part + field->offset;
        if (field->type == JT_FIELD_FLAG)
            *(bool *)sum |= *(const bool *)amount;
        else
            *(int64_t *)sum = jt_add(*(int64_t *)sum, *(const int64_t *)amount);
    }
}

bool jt_use_has_only_bounds(const struct jt_use *use)
{
    return use->memory_stated && !jt_known(use->memory_peak_bytes);
}

/* The higher of a peak and a bound is only a bound. */
static void join_bounds(struct jt_use *total, const struct jt_use *a, const struct jt_use *b)
{
    bool unbounded = (jt_use_has_only_bounds(a) && !jt_known(a->memory_bound_bytes)) ||
                     (jt_use_has_only_bounds(b) && !jt_known(b->memory_bound_bytes));
    int64_t peak = total->memory_peak_bytes;
    total->memory_least_bytes = jt_max(peak, jt_max(a->memory_least_bytes, b->memory_least_bytes));
    total->memory_bound_bytes = unbounded ? JT_UNKNOWN : jt_max(peak, total->memory_bound_bytes);
    total->memory_peak_bytes = total->memory_node_peak_bytes = JT_UNKNOWN;
}

void jt_use_add(struct jt_use *total, const struct jt_use *part)
{
    const struct jt_use before = *total;
    jt_amounts_add(jt_use_fields, total, part);
    total->memory_peak_bytes = jt_max(before.memory_peak_bytes, part->memory_peak_bytes);
    total->memory_node_peak_bytes = jt_max(before.memory_node_peak_bytes, part->memory_node_peak_bytes);
    total->memory_bound_bytes = jt_max(before.memory_bound_bytes, part->memory_bound_bytes);
    total->memory_cache_peak_bytes = jt_max(before.memory_cache_peak_bytes, part->memory_cache_peak_bytes);
    total->gpu_memory_peak_bytes = jt_max(before.gpu_memory_peak_bytes, part->gpu_memory_peak_bytes);
    if (jt_use_has_only_bounds(&before) || jt_use_has_only_bounds(part))
        join_bounds(total, &before, part);
}

double jt_use_cpu_efficiency(const struct jt_use *use)
{
    return jt_ratio(use->cpu_capped_us, use->cpu_available_us);
}

double jt_use_gpu_utilization(const struct jt_use *use)
{
    return jt_ratio(use->gpu_load_ppm, use->gpus_measured) / (double)JT_MILLION;
}

double jt_use_coverage(const struct jt_use *use)
{
    return jt_ratio(use->covered_ms, use->held_ms);
}

struct jt_weights jt_use_weights(const struct jt_use *use, int64_t elapsed_ms, int64_t memory_held_bytes)
{
    bool measured = jt_known(use->memory_peak_bytes) && !use->memory_partial;
    int64_t held = measured ? jt_or(jt_scale(memory_held_bytes, elapsed_ms, JT_MIB), 0) : 0;
    return (struct jt_weights){
        .gpu_busy_us = jt_or(jt_scale(use->gpu_load_ppm, elapsed_ms, JT_SECOND), 0),
        .gpu_measured_us = jt_or(jt_scale(use->gpus_measured, elapsed_ms * 1000, 1), 0),
        .memory_used_mib_ms = jt_min(jt_scale(use->memory_peak_bytes, elapsed_ms, JT_MIB), held),
        .memory_held_mib_ms = held,
    };
}

void jt_weights_add(struct jt_weights *total, const struct jt_weights *part)
{
    total->gpu_busy_us = jt_add(total->gpu_busy_us, part->gpu_busy_us);
    total->gpu_measured_us = jt_add(total->gpu_measured_us, part->gpu_measured_us);
    total->memory_used_mib_ms = jt_add(total->memory_used_mib_ms, part->memory_used_mib_ms);
    total->memory_held_mib_ms = jt_add(total->memory_held_mib_ms, part->memory_held_mib_ms);
}
