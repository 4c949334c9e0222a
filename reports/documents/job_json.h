/* job_json.h: what runs add up to, as the keys that a job, a listed job and each run of a job have in common. */
#pragma once

#include "model/run/run.h"

/* At least one run, ordered by start. `sections` are as in job_document.h. */
json_t *jt_job_to_json(const struct jt_run *const *runs, size_t count, const struct jt_strings *sections);
/* Adds a node's GPUs, ranks, steps and programs to the object that has its figures. */
void jt_node_detail_to_json(const struct jt_detail *detail, json_t *json);
