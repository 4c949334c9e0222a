#include "reports/documents/figures.h"

#include "lib/base/number.h"
#include "reports/render/values.h"

static void add_class(struct jt_figures *figures, const char *name, int64_t weight_ppm)
{
    figures->mixed |=
        figures->class_name && (!jt_text_equal(figures->class_name, name) || figures->weight_ppm != weight_ppm);
    figures->class_name = name;
    figures->weight_ppm = weight_ppm;
}

static void take_detail(struct jt_figures *figures, const struct jt_detail *detail, size_t nodes)
{
    if (detail)
        figures->counters = detail->counters;
    else
        jt_fields_init(jt_counters_fields, &figures->counters);
    int64_t gpus = jt_max(jt_max(figures->held.gpus, figures->use.gpus_measured), 0);
    figures->gpu_held_ms = (double)gpus * (double)jt_or(figures->use.held_ms, 1) / (double)(nodes ? nodes : 1);
}

void jt_figures_of_run(struct jt_figures *figures, const struct jt_run *run)
{
    const struct jt_sched_record *record = &run->record;
    *figures = (struct jt_figures){
        .held = { record->nodes, jt_scale(record->cpus, JT_MILLION, 1), JT_UNKNOWN, record->gpus,
                  record->memory_bytes },
        .use = run->use,
        .weights = jt_use_weights(&run->use, record->elapsed_ms, record->memory_bytes),
        .core_us = jt_ratio(run->charge.core_us, 1),
        .charged_us = jt_ratio(run->charge.charged_us, 1),
    };
    take_detail(figures, run->detail, run->node_count);
    figures->held.cpus_ppm = jt_or(figures->counters.quota_cpus_ppm, figures->held.cpus_ppm);
    figures->cpu_ms = jt_ratio(figures->held.cpus_ppm, JT_MILLION) * (double)record->elapsed_ms;
    for (const struct jt_part *part = run->charge.parts; part < run->charge.parts + run->charge.part_count;
         part++) {
        figures->held.cores_ppm = jt_add(figures->held.cores_ppm, part->cores_ppm);
        add_class(figures, part->class_name, part->weight_ppm);
    }
    figures->held.cores_ppm = jt_min(figures->held.cores_ppm, figures->counters.quota_cpus_ppm);
}

void jt_figures_of_node(struct jt_figures *figures, const struct jt_run *run, const struct jt_node *node)
{
    const struct jt_part *part = &run->charge.parts[node->part];
    *figures = (struct jt_figures){
        .held = { 1, node->cpus_ppm, jt_scale(node->cpus_ppm, 1, jt_or(part->threads_per_core, 1)), node->gpus,
                  node->memory_bytes },
        .use = node->use,
        .weights = jt_use_weights(&node->use, run->record.elapsed_ms, node->memory_bytes),
        .cpu_ms = jt_ratio(node->cpus_ppm, JT_MILLION) * (double)run->record.elapsed_ms,
        .core_us = jt_ratio(part->core_us, part->nodes),
        .charged_us = jt_ratio(part->charged_us, part->nodes),
    };
    take_detail(figures, node->detail, 1);
    figures->use.cpu_partial |= !jt_known(run->record.ended_at);
    add_class(figures, part->class_name, part->weight_ppm);
}

void jt_figures_add(struct jt_figures *total, const struct jt_figures *part, bool at_once)
{
    int64_t (*join)(int64_t, int64_t) = at_once ? jt_add : jt_max;
    struct jt_held *held = &total->held;
    *held = (struct jt_held){ join(held->nodes, part->held.nodes), join(held->cpus_ppm, part->held.cpus_ppm),
                              join(held->cores_ppm, part->held.cores_ppm), join(held->gpus, part->held.gpus),
                              join(held->memory_bytes, part->held.memory_bytes) };
    jt_use_add(&total->use, &part->use);
    jt_counters_add(&total->counters, &part->counters);
    total->gpu_held_ms += part->gpu_held_ms;
    jt_weights_add(&total->weights, &part->weights);
    total->cpu_ms += part->cpu_ms;
    total->core_us += part->core_us;
    total->charged_us += part->charged_us;
    total->mixed |= part->mixed;
    add_class(total, part->class_name, part->weight_ppm);
}

static const char *source_if(int64_t measured, const char *source)
{
    return jt_known(measured) ? source : NULL;
}

/* A run of under a second has no elapsed time to weight by. */
static double mean_or(int64_t part, int64_t whole, double unweighted)
{
    return whole > 0 ? jt_ratio(part, whole) : unweighted;
}

static json_t *json_mean(struct jt_mean mean)
{
    return jt_json_ratio(jt_ratio(mean.part, mean.whole));
}

/* clang-format off */
static json_t *cpu_group(const struct jt_figures *f)
{
    const struct jt_use *use = &f->use;
    double threads = jt_ratio(use->cpu_partial ? JT_UNKNOWN : use->cpu_used_us, 1000) / f->cpu_ms;
    return json_pack("{so so so ss? so so so}",
        "used_seconds", jt_json_per(use->cpu_used_us, 1e6),
        "efficiency", jt_json_ratio(jt_use_cpu_efficiency(use)),
        "thread_efficiency", jt_json_ratio(threads),
        "source", source_if(use->cpu_used_us, use->cpu_stated ? "scheduler" : "collector"),
        "system_seconds", jt_json_per(use->cpu_stated ? JT_UNKNOWN : f->counters.cpu_system_us, 1e6),
        "throttled_seconds", jt_json_per(f->counters.cpu_throttled_us, 1e6),
        "pressure", json_mean(f->counters.cpu_pressure));
}

static json_t *memory_group(const struct jt_figures *f)
{
    const struct jt_use *use = &f->use;
    double plain = jt_ratio(use->memory_partial ? JT_UNKNOWN : use->memory_peak_bytes, f->held.memory_bytes);
    return json_pack("{so so so so so ss? so so}",
        "peak_bytes", jt_json_count(use->memory_peak_bytes),
        "node_peak_bytes", jt_json_count(use->memory_node_peak_bytes),
        "upper_bound_bytes", jt_json_count(use->memory_bound_bytes),
        "cache_peak_bytes", jt_json_count(use->memory_cache_peak_bytes),
        "efficiency", jt_json_ratio(mean_or(f->weights.memory_used_mib_ms, f->weights.memory_held_mib_ms, plain)),
        "source", source_if(use->memory_peak_bytes, use->memory_stated ? "scheduler" : "collector"),
        "swap_peak_bytes", jt_json_count(f->counters.swap_peak_bytes),
        "oom_kills", jt_json_count(f->counters.oom_kills));
}

static json_t *gpu_group(const struct jt_figures *f)
{
    double load = mean_or(f->weights.gpu_busy_us, f->weights.gpu_measured_us, jt_use_gpu_utilization(&f->use));
    return json_pack("{so so so so so so}",
        "utilization", jt_json_ratio(load),
        "memory_peak_bytes", jt_json_count(f->use.gpu_memory_peak_bytes),
        "memory_activity", json_mean(f->counters.gpu_memory_activity),
        "sm_activity", json_mean(f->counters.gpu_sm_activity),
        "occupancy", json_mean(f->counters.gpu_occupancy),
        "throttled", json_mean(f->counters.gpu_throttled));
}

static json_t *io_group(const struct jt_use *use, const struct jt_counters *c)
{
    bool storage = jt_known(jt_max(use->io_read_bytes, use->io_write_bytes));
    bool shared = jt_known(jt_max(jt_max(c->shared_read_bytes, c->shared_write_bytes), c->shared_metadata_operations));
    const char *scope = storage ? (c->io_from_node ? "node" : "job")
                      : shared  ? "shared" : source_if(use->io_syscall_read_bytes, "job");
    /* Where some nodes' bytes are the node's own and others were shared, the sum misses the shared ones. */
    bool partial = c->io_partial || (shared && c->io_from_node);
    return json_pack("{so so so so ss? so so so}",
        "read_bytes", jt_json_count(use->io_read_bytes),
        "write_bytes", jt_json_count(use->io_write_bytes),
        "syscall_read_bytes", jt_json_count(use->io_syscall_read_bytes),
        "syscall_write_bytes", jt_json_count(use->io_syscall_write_bytes),
        "scope", scope,
        "partial", scope ? json_boolean(partial) : json_null(),
        "metadata_operations", jt_json_count(c->metadata_operations),
        "shared", !shared ? json_null() : json_pack("{so so so}",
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
        "class", f->mixed ? NULL : f->class_name,
        "weight", jt_json_per(f->mixed ? JT_UNKNOWN : f->weight_ppm, 1e6),
        "core_hours", jt_json_number(f->core_us / JT_US_PER_HOUR),
        "charged_hours", jt_json_number(f->charged_us / JT_US_PER_HOUR)));
    json_object_set_new(json, "cpu", cpu_group(f));
    json_object_set_new(json, "memory", memory_group(f));
    json_object_set_new(json, "gpu", gpu_group(f));
    json_object_set_new(json, "io", io_group(use, c));
    json_object_set_new(json, "network", json_pack("{so so ss?}",
        "received_bytes", jt_json_count(c->received_bytes),
        "sent_bytes", jt_json_count(c->sent_bytes),
        "scope", source_if(jt_max(c->received_bytes, c->sent_bytes), c->network_shared ? "shared" : "node")));
    json_object_set_new(json, "energy", energy_group(use, c));
    json_object_set_new(json, "coverage", jt_json_ratio(mean_or(use->covered_ms, use->held_ms, 0)));
    json_object_set_new(json, "coverage_by_group", json_pack("{so so so so}",
        "cpu", jt_json_ratio(mean_or(use->covered_ms, use->held_ms, 0)),
        "memory", jt_json_ratio(mean_or(jt_or(c->memory_covered_ms, 0), use->held_ms, 0)),
        "gpu", jt_json_ratio((double)jt_or(c->gpu_covered_ms, 0) / f->gpu_held_ms),
        "io", jt_json_ratio(mean_or(jt_or(c->io_covered_ms, 0), use->held_ms, 0))));
}
/* clang-format on */
