/* asked.h: what Slurm's records tell of how a job worded its request. Read the allocation first. */
#pragma once

#include "model/run/sched_record.h"

/* ReqTRES, such as "cpu=4,mem=1G,node=1,gres/gpu:a100=2". Accepts NULL, and ignores what it cannot read. */
void jt_slurm_asked_tres(struct jt_sched_record *record, const char *text);
/* A job may hold more GPUs than it asked for, so a request is not charged. Says so, once in the life of the
 * process, if the record has nothing else. Accepts NULL. */
void jt_slurm_report_asked_gpus(const struct jt_sched_record *record, const char *request);
/* The amount of the job's memory option, and the JT_MEMORY_PER_ bits of the options that it may have been. */
void jt_slurm_asked_memory(struct jt_sched_record *record, int64_t bytes, unsigned forms);
