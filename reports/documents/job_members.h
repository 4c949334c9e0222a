/* job_members.h: the lists of a job's document: steps, programs, ranks and GPUs. */
#pragma once

#include "model/measure/detail.h"

/* Sets "steps", and "programs" with the busiest first. */
void jt_members_to_json(const struct jt_detail *detail, json_t *json);
/* The same for a node whose figures are in json already, and its "ranks" and "gpu.devices". */
void jt_node_members_to_json(const struct jt_detail *detail, json_t *json);
