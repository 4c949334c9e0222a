/* allowance.h: the CPUs and GPUs that this process may use. */
#pragma once

#include "lib/program/settings.h"
#include "record/event.h"

/* Sets the facts about CPUs from the affinity mask and the tightest cgroup quota, rounded up; or from cpus, unless
 * that is unknown. */
void jt_allowance_cpus(const struct jt_settings *settings, int64_t cpus, struct jt_event *facts);
/* The GPUs that CUDA_, ROCR_ and HIP_VISIBLE_DEVICES leave, as jt_job_gpus_assign takes them; NULL if none of these
 * says anything. The caller frees it. */
char *jt_allowance_gpus(const struct jt_settings *settings);
