/* measure.h: from samples to the use and the detail of a node. */
#pragma once

#include "model/measure/detail.h"
#include "model/measure/timeline.h"

/* When the run held its nodes. */
struct jt_stay {
    int64_t from, to, suspended_ms;
    bool open; /* it still does */
};

/* The peaks that are sums over hosts at one moment. It starts as { 0 }. */
struct jt_peaks {
    struct jt_timeline memory, cache, devices;
};
void jt_peaks_finish(struct jt_peaks *peaks, struct jt_use *use); /* sets them, and frees it */

/* Measures one node, on which the run had cores_ppm millionths of cores, and adds it to the peaks. The caller frees
 * the detail, which is NULL if there are no slices. */
struct jt_detail *jt_measure_node(struct jt_use *use, struct jt_peaks *peaks, const struct jt_slices *host_slices,
                                  int64_t cores_ppm, const struct jt_stay *stay);
