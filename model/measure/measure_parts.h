/* measure_parts.h: the pieces of jt_measure_node. Each takes one host's slices. */
#pragma once

#include "model/measure/detail.h"

void jt_measure_gpus(struct jt_use *use, struct jt_detail *detail, const struct jt_slices *host_slices);
/* After the job's own I/O and the GPUs, to which it adds what the run had alone. */
void jt_measure_node_counters(struct jt_use *use, struct jt_counters *counters,
                              const struct jt_slices *host_slices);
void jt_measure_members(struct jt_detail *detail, const struct jt_slices *host_slices);
