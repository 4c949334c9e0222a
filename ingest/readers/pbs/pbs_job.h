/* pbs_job.h: what PBS and Torque say about a job, in the accounting log and in qstat alike. */
#pragma once

#include "ingest/readers/reader.h"

enum jt_pbs_field {
    JT_PBS_USER,
    JT_PBS_ACCOUNT,
    JT_PBS_PROJECT,
    JT_PBS_NAME,
    JT_PBS_QUEUE,
    JT_PBS_RESERVATION,
    JT_PBS_SUBMIT,
    JT_PBS_START,
    JT_PBS_END,
    JT_PBS_EXIT_STATUS,
    JT_PBS_RUN_COUNT,
    JT_PBS_HOSTS,
    JT_PBS_VNODES,
    JT_PBS_ASKED_NODES,
    JT_PBS_ASKED_CPUS,
    JT_PBS_ASKED_GPUS,
    JT_PBS_ASKED_MEMORY,
    JT_PBS_TIME_LIMIT,
    JT_PBS_USED_CPU,
    JT_PBS_USED_MEMORY,
    JT_PBS_WALLTIME,
    JT_PBS_FIELD_COUNT
};

/* A dot leads into one of qstat's nested objects. */
extern const struct jt_pbs_key {
    const char *log, *qstat;
} jt_pbs_keys[JT_PBS_FIELD_COUNT];

/* Whether a line that passes the test comes first, but for a prompt or a title. */
bool jt_pbs_head_opens_with(const char *head, bool (*test)(const char *line));

/* An array's own record spans its sub-jobs, and holds nothing itself. */
bool jt_pbs_is_array(const char *id);

/* Reads [[hours:]minutes:]seconds as milliseconds. JT_UNKNOWN for anything else, NULL included. */
int64_t jt_pbs_duration(const char *text);

/* Fills in a record that has its times already, and returns JT_RAN. Fields that the job lacks are NULL. */
int jt_pbs_job_read(struct jt_sched_record *s, const char *id, const char *const fields[JT_PBS_FIELD_COUNT],
                    struct jt_error *err);
