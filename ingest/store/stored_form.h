/* stored_form.h: a scheduler's record as the table statement holds it. */
#pragma once

#include "model/run/sched_record.h"

/* Its JSON, which the caller frees. */
char *jt_stored_form(const struct jt_sched_record *record);
/* Whether two of those differ at most in their steps and their reader's version. */
bool jt_have_same_facts(const char *said, const char *other);

/* What tells a record from the others of its job key. Records with one digest replace each other. It covers the
 * facts of a change or a finished job, but of an open run only the source, start and submit time. Digests are
 * stored, so what goes into one must never change. */
int64_t jt_sched_record_digest(const struct jt_sched_record *record);
/* The same, where the record's JSON is at hand. */
int64_t jt_stored_form_digest(const struct jt_sched_record *record, const char *said);
