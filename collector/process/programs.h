/* programs.h: a job's CPU time by executable. Only the file's name is kept: no path, argument or variable. */
#pragma once

#include "collector/process/places.h"
#include "collector/process/process_stat.h"
#include "record/recorder.h"

/* Starts as { 0 }. */
struct jt_programs {
    int64_t cpu_us[JT_PLACES_MAX];
    int64_t total_us;
};

/* Credits a process's CPU time beyond *credited_us to its executable, once it has used enough to be named. */
void jt_programs_credit(struct jt_programs *programs, int proc, const struct jt_process_stat *stat,
                        int64_t *credited_us, struct jt_recorder *recorder);
/* After the first look at a job's processes: takes in an earlier collector's totals, which overlap with it. */
void jt_programs_resume(struct jt_programs *programs, const struct jt_series *totals);
