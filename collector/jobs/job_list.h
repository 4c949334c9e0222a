/* job_list.h: the jobs of this node, however they were found. */
#pragma once

#include "collector/jobs/job.h"

struct jt_job_list;

struct jt_job_list *jt_job_list_open(const struct jt_settings *settings, struct jt_error *err); /* or NULL */
void jt_job_list_close(struct jt_job_list *list);
/* Before the first update: takes in the checkpoint of the last collector. */
void jt_job_list_resume(struct jt_job_list *list, const struct jt_buffer *checkpoint);
/* Takes the hooks' reports from now on, and returns whether it can. Call it at least daily, or the hooks stop
 * reporting. */
bool jt_job_list_listen(struct jt_job_list *list);

/* Opens the jobs that have come, and appends the last records of those that have gone. `everything` searches all
 * cgroups, and not only those that inotify has reported. */
void jt_job_list_update(struct jt_job_list *list, bool everything, struct jt_buffer *records);
/* Update again when the first is readable, or at the second. */
int jt_job_list_fd(const struct jt_job_list *list);
int64_t jt_job_list_due_at(const struct jt_job_list *list);
/* A container's run ends with its collector; a scheduler's jobs go on. */
void jt_job_list_end_own_run(struct jt_job_list *list, struct jt_buffer *records);

size_t jt_job_list_count(const struct jt_job_list *list);
struct jt_job *jt_job_list_at(const struct jt_job_list *list, size_t index);
const struct jt_node_context *jt_job_list_node(const struct jt_job_list *list);
/* The paths of the cgroups whose job id is not known yet. */
const struct jt_strings *jt_job_list_nameless(const struct jt_job_list *list);
