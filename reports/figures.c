#include "reports/figures.h"

#include "common/number.h"
#include "reports/values.h"

static void add_class(struct jt_figures *figures, const char *name, int64_t weight_ppm)
{
    figures->mixed |=
        figures->class_name && (!jt_text_equal(figures->class_name, name) || figures->weight_ppm != weight_ppm);
    figures->class_name = name;
    figures->weight_ppm = weight_ppm;
}

void jt_figures_of_run(struct jt_figures *figures, const struct jt_run *run)
{
    const struct jt_statement *said = &run->said;
    *figures = (struct jt_figures){
        .held = { said->nodes, jt_scale(said->cpus, JT_MILLION, 1), JT_UNKNOWN, said->gpus, said->memory_bytes },
        .use = run->use,
        .weights = jt_use_weights(&run->use, said->elapsed_ms, said->memory_bytes),
        .cpu_ms = jt_ratio(said->cpus, 1) * (double)said->elapsed_ms,
        .core_us = jt_ratio(run->charge.core_us, 1),
        .charged_us = jt_ratio(run->charge.charged_us, 1),
    };
    for (const struct jt_part *part = run->charge.parts; part < run->charge.parts + run->charge.part_count;
         part++) {
        figures->held.cores_ppm = jt_add(figures->held.cores_ppm, part->cores_ppm);
        add_class(figures, part->class_name, part->weight_ppm);
    }
}

void jt_figures_of_node(struct jt_figures *figures, const struct jt_run *run, const struct jt_node *node)
{
    const struct jt_part *part = &run->charge.parts[node->part];
    *figures = (struct jt_figures){
        .held = { 1, node->cpus_ppm, jt_scale(node->cpus_ppm, 1, jt_or(part->threads_per_core, 1)), node->gpus,
                  node->memory_bytes },
        .use = node->use,
        .weights = jt_use_weights(&node->use, run->said.elapsed_ms, node->memory_bytes),
        .cpu_ms = jt_ratio(node->cpus_ppm, JT_MILLION) * (double)run->said.elapsed_ms,
        .core_us = jt_ratio(part->core_us, part->nodes),
        .charged_us = jt_ratio(part->charged_us, part->nodes),
    };
    figures->use.cpu_partial |= !jt_known(run->said.ended_at);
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

void jt_figures_to_json(const struct jt_figures *f, json_t *json)
{
    const struct jt_use *use = &f->use;
    const struct jt_weights *weights = &f->weights;
    double threads = jt_ratio(use->cpu_partial ? JT_UNKNOWN : use->cpu_used_us, 1000) / f->cpu_ms;
    double memory = jt_ratio(use->memory_partial ? JT_UNKNOWN : use->memory_peak_bytes, f->held.memory_bytes);
    /* clang-format off */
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
    json_object_set_new(json, "cpu", json_pack("{so so so ss?}",
        "used_seconds", jt_json_per(use->cpu_used_us, 1e6),
        "efficiency", jt_json_ratio(jt_use_cpu_efficiency(use)),
        "thread_efficiency", jt_json_ratio(threads),
        "source", source_if(use->cpu_used_us, use->cpu_stated ? "scheduler" : "collector")));
    json_object_set_new(json, "memory", json_pack("{so so so so so ss?}",
        "peak_bytes", jt_json_count(use->memory_peak_bytes),
        "node_peak_bytes", jt_json_count(use->memory_node_peak_bytes),
        "upper_bound_bytes", jt_json_count(use->memory_bound_bytes),
        "cache_peak_bytes", jt_json_count(use->memory_cache_peak_bytes),
        "efficiency", jt_json_ratio(mean_or(weights->memory_used_mib_ms, weights->memory_held_mib_ms, memory)),
        "source", source_if(use->memory_peak_bytes, use->memory_stated ? "scheduler" : "collector")));
    json_object_set_new(json, "gpu", json_pack("{so so}",
        "utilization", jt_json_ratio(mean_or(weights->gpu_busy_us, weights->gpu_measured_us, jt_use_gpu_utilization(use))),
        "memory_peak_bytes", jt_json_count(use->gpu_memory_peak_bytes)));
    json_object_set_new(json, "io", json_pack("{so so so so ss?}",
        "read_bytes", jt_json_count(use->io_read_bytes),
        "write_bytes", jt_json_count(use->io_write_bytes),
        "syscall_read_bytes", jt_json_count(use->io_syscall_read_bytes),
        "syscall_write_bytes", jt_json_count(use->io_syscall_write_bytes),
        "scope", source_if(jt_max(use->io_read_bytes, use->io_syscall_read_bytes), "job")));
    json_object_set_new(json, "energy", json_pack("{so ss?}",
        "joules", jt_json_per(use->energy_mj, 1000),
        "source", source_if(use->energy_mj, "gpu")));
    /* clang-format on */
    json_object_set_new(json, "coverage", jt_json_ratio(mean_or(use->covered_ms, use->held_ms, 0)));
}
