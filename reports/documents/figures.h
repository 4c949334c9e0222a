/* figures.h: the groups "allocated" to "coverage_by_group", which a job, a run and a node have alike. */
#pragma once

#include "model/run/run.h"

struct jt_held {
    int64_t nodes, cpus_ppm, cores_ppm, gpus, memory_bytes;
};

/* Borrows class names from the runs. */
struct jt_figures {
    struct jt_held held;
    struct jt_use use;
    struct jt_counters counters;
    struct jt_weights weights;
    double gpu_held_ms;
    double cpu_ms; /* allocated */
    double core_us, charged_us;
    const char *class_name;
    int64_t weight_ppm;
    bool mixed; /* more than one class or weight */
};

void jt_figures_of_run(struct jt_figures *figures, const struct jt_run *run);
void jt_figures_of_node(struct jt_figures *figures, const struct jt_run *run, const struct jt_node *node);
/* Sums amounts and keeps the higher peaks. What was held is added if both were held at once; otherwise the larger
 * is kept. */
void jt_figures_add(struct jt_figures *total, const struct jt_figures *part, bool at_once);
void jt_figures_to_json(const struct jt_figures *figures, json_t *json);
