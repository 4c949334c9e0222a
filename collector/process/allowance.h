/* allowance.h: the CPUs and GPUs that this process may use. */
#pragma once

#include "lib/program/settings.h"
#include "record/event.h"

/* Sets the facts about CPUs from the affinity mask and the tightest cgroup quota, rounded up; or from cpus, unless
 * that is unknown. */
void jt_allowance_cpus(const struct jt_settings *settings, int64_t cpus, struct jt_event *facts);
/* ROCR_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES, as jt_job_gpus_assign takes them; NULL if neither says anything.
 * The caller frees it. */
char *jt_allowance_gpus(const struct jt_settings *settings);
