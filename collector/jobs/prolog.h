/* prolog.h: the notes that the hooks leave in the hook directory before a job starts, one for each job. */
#pragma once

#include "record/event.h"

/* As jt_file_peek, but only for a plain file of root's, or of the collector's own account. */
bool jt_hook_file_read(int dir, const char *path, char *text, size_t size);

/* Fills in what the note says of the job, or returns false if there is no whole note yet. *gpus is its list of GPUs
 * for the caller to free, or NULL if it does not say. */
bool jt_prolog_read(const char *hook_dir, const struct jt_subject *subject, struct jt_event *facts, char **gpus);
/* Marks the note as in use now. It must outlive the job's cgroup, which may come back with the next step. */
void jt_prolog_keep(const char *hook_dir, const struct jt_subject *subject);
/* Removes notes that have not been in use for two hours. */
void jt_prolog_sweep(const char *hook_dir);
