/* figures_json.h: the JSON groups "allocated" to "coverage_by_group", which a job, a run and a node have alike. */
#pragma once

#include "model/run/figures.h"

void jt_figures_to_json(const struct jt_figures *figures, json_t *json); /* adds the groups to json */
/* Adds the figures of the metric table to OpenAPI's schemas of those groups, which are named "Cpu" and so on. */
void jt_figures_add_schemas(json_t *schemas);
