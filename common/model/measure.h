/* measure.h: from samples to the use and the detail of a node. */
#pragma once

#include "common/model/detail.h"

/* When the run held its nodes. */
struct jt_stay {
    int64_t from, to, suspended_ms;
    bool open; /* it still does */
};

/* Measures one node, on which the run had cores_ppm millionths of cores. The caller frees the detail, which is
 * NULL if there are no slices. */
struct jt_detail *jt_measure_node(struct jt_use *use, const struct jt_slices *host_slices, int64_t cores_ppm,
                                  const struct jt_stay *stay);
/* Sets the peaks that are sums over all of the slices at one moment. */
void jt_measure_peaks(struct jt_use *use, const struct jt_slices *slices);
