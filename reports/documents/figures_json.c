#include "reports/documents/figures_json.h"

#include "lib/base/number.h"
#include "reports/render/values.h"

static const char *source_if(int64_t measured, const char *source)
{
    return jt_known(measured) ? source : NULL;
}

static json_t *json_mean(struct jt_mean mean)
{
    return jt_json_ratio(jt_ratio(mean.part, mean.whole));
}

/* clang-format off */
static json_t *cpu_group(const struct jt_figures *f)
{
    const struct jt_use *use = &f->use;
    return json_pack("{so so so ss? so so so}",
        "used_seconds", jt_json_per(use->cpu_used_us, 1e6),
        "efficiency", jt_json_number(jt_cpu_efficiency(f)),
        "thread_efficiency", jt_json_number(jt_thread_efficiency(f)),
        "source", source_if(use->cpu_used_us, use->cpu_stated ? "scheduler" : "collector"),
        "system_seconds", jt_json_per(use->cpu_stated ? JT_UNKNOWN : f->counters.cpu_system_us, 1e6),
        "throttled_seconds", jt_json_per(f->counters.cpu_throttled_us, 1e6),
        "pressure", json_mean(f->counters.cpu_pressure));
}

static json_t *memory_group(const struct jt_figures *f)
{
    const struct jt_use *use = &f->use;
    return json_pack("{so so so so so ss? so so}",
        "peak_bytes", jt_json_count(use->memory_peak_bytes),
        "node_peak_bytes", jt_json_count(use->memory_node_peak_bytes),
        "upper_bound_bytes", jt_json_count(use->memory_bound_bytes),
        "cache_peak_bytes", jt_json_count(use->memory_cache_peak_bytes),
        "efficiency", jt_json_number(jt_memory_efficiency(f)),
        "source", source_if(use->memory_peak_bytes, use->memory_stated ? "scheduler" : "collector"),
        "swap_peak_bytes", jt_json_count(f->counters.swap_peak_bytes),
        "oom_kills", jt_json_count(f->counters.oom_kills));
}

static json_t *gpu_group(const struct jt_figures *f)
{
    return json_pack("{so so so so so so}",
        "utilization", jt_json_number(jt_gpu_utilization(f)),
        "memory_peak_bytes", jt_json_count(f->use.gpu_memory_peak_bytes),
        "memory_activity", json_mean(f->counters.gpu_memory_activity),
        "sm_activity", json_mean(f->counters.gpu_sm_activity),
        "occupancy", json_mean(f->counters.gpu_occupancy),
        "throttled", json_mean(f->counters.gpu_throttled));
}

static json_t *io_group(const struct jt_figures *f)
{
    const struct jt_use *use = &f->use;
    const struct jt_counters *c = &f->counters;
    const char *scope = jt_io_scope(f);
    return json_pack("{so so so so ss? so so so}",
        "read_bytes", jt_json_count(use->io_read_bytes),
        "write_bytes", jt_json_count(use->io_write_bytes),
        "syscall_read_bytes", jt_json_count(use->io_syscall_read_bytes),
        "syscall_write_bytes", jt_json_count(use->io_syscall_write_bytes),
        "scope", scope,
        "partial", scope ? json_boolean(jt_io_is_partial(f)) : json_null(),
        "metadata_operations", jt_json_count(c->metadata_operations),
        "shared", !jt_has_shared_io(f) ? json_null() : json_pack("{so so so}",
            "read_bytes", jt_json_count(c->shared_read_bytes),
            "write_bytes", jt_json_count(c->shared_write_bytes),
            "metadata_operations", jt_json_count(c->shared_metadata_operations)));
}

static json_t *energy_group(const struct jt_use *use, const struct jt_counters *c)
{
    bool with_nodes = use->energy_mj > c->gpu_energy_mj;
    const char *source = !with_nodes ? "gpu" : jt_known(c->gpu_energy_mj) ? "gpu+node" : "node";
    return json_pack("{so ss? so so ss?}",
        "joules", jt_json_per(use->energy_mj, 1000),
        "source", source_if(use->energy_mj, source),
        "gpu_joules", jt_json_per(c->gpu_energy_mj, 1000),
        "node_joules", jt_json_per(c->node_energy_mj, 1000),
        "scope", c->energy_shared ? "shared" : source_if(use->energy_mj, jt_known(c->node_energy_mj) ? "node" : "job"));
}

void jt_figures_to_json(const struct jt_figures *f, json_t *json)
{
    const struct jt_use *use = &f->use;
    const struct jt_counters *c = &f->counters;
    json_object_set_new(json, "allocated", json_pack("{so so so so so}",
        "nodes", jt_json_count(f->held.nodes),
        "cpus", jt_json_per(f->held.cpus_ppm, 1e6),
        "cores", jt_json_per(f->held.cores_ppm, 1e6),
        "gpus", jt_json_count(f->held.gpus),
        "memory_bytes", jt_json_count(f->held.memory_bytes)));
    json_object_set_new(json, "charge", json_pack("{ss? so so so}",
        "class", jt_charge_class(f),
        "weight", jt_json_per(f->mixed ? JT_UNKNOWN : f->weight_ppm, 1e6),
        "core_hours", jt_json_number(jt_core_hours(f)),
        "charged_hours", jt_json_number(jt_charged_hours(f))));
    json_object_set_new(json, "cpu", cpu_group(f));
    json_object_set_new(json, "memory", memory_group(f));
    json_object_set_new(json, "gpu", gpu_group(f));
    json_object_set_new(json, "io", io_group(f));
    json_object_set_new(json, "network", json_pack("{so so ss?}",
        "received_bytes", jt_json_count(c->received_bytes),
        "sent_bytes", jt_json_count(c->sent_bytes),
        "scope", source_if(jt_max(c->received_bytes, c->sent_bytes), c->network_shared ? "shared" : "node")));
    json_object_set_new(json, "energy", energy_group(use, c));
    json_object_set_new(json, "coverage", jt_json_number(jt_coverage(f)));
    json_object_set_new(json, "coverage_by_group", json_pack("{so so so so}",
        "cpu", jt_json_number(jt_coverage(f)),
        "memory", jt_json_number(jt_memory_coverage(f)),
        "gpu", jt_json_number(jt_gpu_coverage(f)),
        "io", jt_json_number(jt_io_coverage(f))));
}
/* clang-format on */
