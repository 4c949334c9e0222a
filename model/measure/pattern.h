/* pattern.h: what samples show over time, beyond totals and peaks. Findings read this and never the samples, so
 * stored runs can be judged again under other settings. Nothing here depends on a setting. */
#pragma once

#include "model/measure/detail.h"

#define JT_GROWTH_WINDOWS 8     /* a run is cut into this many equal parts to see whether its memory grew */
#define JT_GROWTH_STEPS 5       /* from the first part after start-up to the last */
#define JT_ONE_CORE_PPM 1100000 /* with room for the script around the program */

/* Sets the pattern of a node that was held from one moment for held_ms, and that of its devices. */
void jt_pattern_of_node(struct jt_detail *detail, const struct jt_slices *host_slices, int64_t from,
                        int64_t held_ms);
/* Sets the pattern of a run. by_node has the slices of each of its nodes, of which there may be none. */
void jt_pattern_of_run(struct jt_pattern *pattern, const struct jt_slices *slices, const struct jt_slices *by_node,
                       size_t node_count, int64_t from, int64_t held_ms);
