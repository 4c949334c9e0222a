/* days.h: a run's amounts, split in proportion by the site's days and by part of the charge. */
#pragma once

#include <glib.h>

#include "model/run/run.h"

/* A row of the table run_day. It borrows its text from the run. */
struct jt_run_day {
    char *cluster, *raw_id, *owner, *class;
    char *user, *account, *partition, *state;
    bool booked, provisional;
    int64_t ordinal, part, day, runs, wait_ms;
    int64_t cpu_ms, gpu_ms, core_us, charged_us, cpu_capped_us, cpu_available_us, gpu_busy_us, gpu_measured_us;
    int64_t memory_used_mib_ms, memory_held_mib_ms, covered_core_us, wasted_us;
};
extern const struct jt_field jt_run_day_fields[];

typedef void jt_day_visitor(void *context, const struct jt_run_day *day);
/* In the order of part, then day. There are none if the run's charge is unknown. */
void jt_run_visit_days(const struct jt_run *run, GTimeZone *zone, jt_day_visitor *visit, void *context);
/* The same, as an array of objects. */
json_t *jt_run_days(const struct jt_run *run, GTimeZone *zone);
