/* days.h: a run's amounts, split in proportion by the site's days and by part of the charge. */
#pragma once

#include <glib.h>

#include "common/model/run.h"

/* An array with one object per row of the table run_day; empty if the run's charge is unknown. */
json_t *jt_run_days(const struct jt_run *run, GTimeZone *zone);
