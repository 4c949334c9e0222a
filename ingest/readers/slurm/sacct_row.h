/* sacct_row.h: from the fields of sacct's rows to a scheduler record. Slurm's other formats spell values alike. */
#pragma once

#include "ingest/readers/reader.h"

enum jt_sacct_field {
    JT_SACCT_CLUSTER,
    JT_SACCT_JOB_ID,
    JT_SACCT_RAW_ID,
    JT_SACCT_USER,
    JT_SACCT_UID,
    JT_SACCT_ACCOUNT,
    JT_SACCT_PARTITION,
    JT_SACCT_QOS,
    JT_SACCT_RESERVATION,
    JT_SACCT_STATE,
    JT_SACCT_EXIT_CODE,
    JT_SACCT_SUBMIT,
    JT_SACCT_START,
    JT_SACCT_END,
    JT_SACCT_ELAPSED,
    JT_SACCT_TIME_LIMIT,
    JT_SACCT_NODES,
    JT_SACCT_CPUS,
    JT_SACCT_NODE_LIST,
    JT_SACCT_TRES,
    JT_SACCT_CONSTRAINTS,
    JT_SACCT_NAME,
    JT_SACCT_ELAPSED_CLOCK,
    JT_SACCT_TIME_LIMIT_CLOCK,
    JT_SACCT_SUSPENDED,
    JT_SACCT_REQUESTED_MEMORY,
    JT_SACCT_TOTAL_CPU, /* from here on: what was used, which no charge depends on */
    JT_SACCT_USER_CPU,
    JT_SACCT_SYSTEM_CPU,
    JT_SACCT_MAX_RSS,
    JT_SACCT_TASKS,
    JT_SACCT_USAGE,
    JT_SACCT_ANY_COUNT
};
extern const char *const jt_sacct_field_names[JT_SACCT_ANY_COUNT]; /* as --format takes them */

/* Fills a blank record from a job's row, and returns an outcome for jt_reading_take. A field that is lacking is
 * NULL. */
int jt_sacct_row_convert(struct jt_sched_record *record, const char *const fields[JT_SACCT_ANY_COUNT],
                         GTimeZone *zone, struct jt_error *err);

/* Whether a field is absent, empty, or one of sacct's words for no value. */
bool jt_sacct_is_unset(const char *field);
/* [D-]HH:MM:SS or MM:SS.mmm, in milliseconds. JT_UNKNOWN for anything else, NULL included. */
int64_t jt_sacct_duration(const char *field);

/* What a job used, from its own row and those of its steps. */
struct jt_sacct_steps {
    int64_t count, job_cpu_us, cpu_us;
};
struct jt_sacct_steps jt_sacct_steps_start(const char *const job[JT_SACCT_ANY_COUNT]);
bool jt_sacct_step_is_of(const char *step_id, const char *job_id); /* true for the job's own id too */
void jt_sacct_steps_add(struct jt_sacct_steps *steps, struct jt_sched_record *run,
                        const char *const step[JT_SACCT_ANY_COUNT]);
void jt_sacct_steps_finish(const struct jt_sacct_steps *steps,
                           struct jt_sched_record *run); /* even without steps */

/* "CANCELLED by 1234" is "cancelled"; NULL for no state. The caller frees it. */
char *jt_slurm_state(const char *text);
/* "code:signal". An open run has none, so set ended_at first. */
void jt_slurm_exit(struct jt_sched_record *record, const char *text);
/* An allocation such as "cpu=4,mem=1.5G,gres/gpu:a100=2". CPUs and nodes that are already known stay. */
int jt_slurm_tres(struct jt_sched_record *record, const char *text, struct jt_error *err);
/* "123", "123_4" or "123+1": sets job_id and parent_id. */
void jt_slurm_job_id(struct jt_sched_record *record, const char *text);
