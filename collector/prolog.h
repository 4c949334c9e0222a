/* prolog.h: the notes that hooks/slurm-prolog leaves in the hook folder, one for each job. */
#pragma once

#include "common/event.h"

/* Fills in what the note says of the job's owner, and returns its GPU indices for the caller to free. NULL if
 * there is no whole note yet. */
char *jt_prolog_read(const char *hook_dir, const struct jt_subject *subject, struct jt_event *facts);
/* Marks the note as in use now. It must outlive the job's cgroup, which may come back with the next step. */
void jt_prolog_keep(const char *hook_dir, const struct jt_subject *subject);
/* Removes notes that have not been in use for a day. */
void jt_prolog_sweep(const char *hook_dir);
