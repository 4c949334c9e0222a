/* rounding.h: which counters are shipped without their last digits, and how their totals stay exact. */
#pragma once

#include "record/series.h"

/* Keeps in `exact` the last points of those columns of `samples` that are rounded. */
void jt_rounding_keep(struct jt_series *exact, const struct jt_series *samples);
/* The same, and then rounds the samples down. */
void jt_rounding_apply(struct jt_series *exact, struct jt_series *samples);
/* Adds what was kept, for an observation that ends. Of two values for one instant the higher counts, even if the
 * other was shipped long ago. */
void jt_rounding_undo(const struct jt_series *exact, struct jt_series *samples);
