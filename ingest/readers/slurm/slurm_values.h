/* slurm_values.h: values as all of Slurm's text records write them. Each fills a part of a statement. */
#pragma once

#include "model/run/sched_record.h"

/* "CANCELLED by 1234" is "cancelled"; NULL for no state. The caller frees it. */
char *jt_slurm_state(const char *text);
/* "code:signal". An open run has none, so set ended_at first. */
void jt_slurm_exit(struct jt_sched_record *statement, const char *text);
/* An allocation such as "cpu=4,mem=1.5G,gres/gpu:a100=2". CPUs and nodes are taken only if they are not yet known.
 */
int jt_slurm_tres(struct jt_sched_record *statement, const char *text, struct jt_error *err);
/* "123", "123_4" or "123+1": sets job_id and parent_id. */
void jt_slurm_job_id(struct jt_sched_record *statement, const char *text);
