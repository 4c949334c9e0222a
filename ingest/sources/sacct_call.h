/* sacct_call.h: one sacct process, bounded in time and output, that runs while ingest goes on. */
#pragma once

#include "ingest/readers/slurm/sacct_row.h"
#include "lib/program/settings.h"

struct jt_sacct_call;

/* Asks for the rows of [from, to], by the settings sacct, cluster and encoding, which it borrows. NULL on failure.
 */
struct jt_sacct_call *jt_sacct_call_start(const struct jt_settings *settings, int64_t from, int64_t to, bool steps,
                                          struct jt_error *err);
/* 0 while it runs; 1 once it has ended well; -1 if not, with ETIMEDOUT or EFBIG where a shorter window may help. */
int jt_sacct_call_poll(struct jt_sacct_call *call, struct jt_error *err);
/* After a good end: the next row's raw text and its fields, which hold until the next call. Returns 1, 0 at the
 * end, or -1 for a row that does not have the fields asked for. */
int jt_sacct_call_next(struct jt_sacct_call *call, struct jt_buffer *raw, const char **fields);
/* The fields of such a raw text, which it cuts up. Fails where a | in the job's own words leaves them in doubt. */
int jt_sacct_call_split(char *raw, const char **fields, struct jt_error *err);
/* Fills a blank record from a job's row, and checks it. Returns an outcome of reader.h. */
int jt_sacct_call_record(struct jt_sched_record *record, const char *const fields[], struct jt_error *err);
void jt_sacct_call_rewind(struct jt_sacct_call *call);
void jt_sacct_call_free(struct jt_sacct_call *call); /* accepts NULL; kills the process if it still runs */
