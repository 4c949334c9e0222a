/* sacct_row.h: from the fields of one of sacct's job rows to a statement. */
#pragma once

#include <glib.h>

#include "model/run/sched_record.h"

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

/* Times must be seconds since 1970. Fills a blank statement, which the caller frees in any case. Returns 1 for a
 * run, and 0 for a job that never held resources. */
int jt_sacct_row_read(struct jt_sched_record *statement, const char *const fields[JT_SACCT_ANY_COUNT],
                      struct jt_error *err);
/* The same for a row of a file, but the statement is not yet checked. A field that the file lacks is NULL. */
int jt_sacct_row_convert(struct jt_sched_record *statement, const char *const fields[JT_SACCT_ANY_COUNT],
                         GTimeZone *zone, struct jt_error *err);

/* Whether a field is absent, empty, or one of sacct's words for no value. */
bool jt_sacct_is_unset(const char *field);
/* [D-]HH:MM:SS or MM:SS.mmm, in milliseconds. JT_UNKNOWN for anything else, NULL included. */
int64_t jt_sacct_duration(const char *field);
