/* forgery.h: Slurm escapes nothing in its text formats, so a job's name or directory can hold whole records. This
 * filter stands between such a reader and jt_reading_take, and sets aside what contradicts the rest of its file.
 * A careful forgery contradicts nothing, which is why the manual's routes use other formats. */
#pragma once

#include "ingest/readers/reader.h"

enum jt_text_format { JT_SACCT_TEXT, JT_JOBCOMP_TEXT };

typedef struct jt_forgery_filter jt_forgery_filter;
jt_forgery_filter *jt_forgery_filter_new(struct jt_reading *reading, enum jt_text_format format);
void jt_forgery_filter_free(jt_forgery_filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jt_forgery_filter, jt_forgery_filter_free)

/* As jt_reading_take, but the last few records are held back until the flush. */
int jt_forgery_filter_take(jt_forgery_filter *filter, int outcome, struct jt_sched_record *record, int64_t line,
                           const char *evidence, struct jt_error *err);
int jt_forgery_filter_flush(jt_forgery_filter *filter, struct jt_error *err);

/* The end of a record has come without its start, so the last records were one job's text. This sets them aside,
 * back to the one that began it. `account` is the one that the end names, or NULL. */
int jt_forgery_filter_stray_end(jt_forgery_filter *filter, int64_t line, const char *account, struct jt_error *err);

/* Whether sacct prints this step, such as 12.batch, ahead of its job's numbered steps. No other job's row can stand
 * between a job and such a step, whatever steps a name has imitated. */
bool jt_sacct_step_leads(const char *step_id);
