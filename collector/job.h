/* job.h: one job's cgroup on this node, from when it is found until it is gone. Only ever reads. */
#pragma once

#include "collector/devices.h"
#include "collector/slurm_finder.h"
#include "common/buffer.h"
#include "common/model/observation.h"
#include "common/settings.h"

struct jt_job;

/* Takes a first sample. earlier holds what a collector before this one had counted. NULL if the job is gone. */
struct jt_job *jt_job_open(const struct jt_found_job *found, const struct jt_settings *settings, int inotify_fd,
                           struct jt_devices *devices, const struct jt_observations *earlier);
void jt_job_close(struct jt_job *job);

const struct jt_subject *jt_job_subject(const struct jt_job *job);
bool jt_job_is_at(const struct jt_job *job, const char *path);
bool jt_job_is_gone(const struct jt_job *job);
/* Whether an inotify event is about this job's steps or tasks. */
bool jt_job_owns_watch(const struct jt_job *job, int watch);

/* Once a second: the cheap readings, and a sample if one is due. */
void jt_job_tick(struct jt_job *job);
void jt_job_sample_now(struct jt_job *job);
/* When a step or task comes or goes. Slurm removes those some 20 ms before the job's own cgroup, which makes this
 * the last chance to read the totals. */
void jt_job_steps_changed(struct jt_job *job);

/* Append records: what is new; or, as the job's last, all that is left. */
void jt_job_flush(struct jt_job *job, struct jt_buffer *records);
void jt_job_finish(struct jt_job *job, struct jt_buffer *records);
/* Records from which the next collector can carry on: the facts, and the last of each flushed column. */
void jt_job_checkpoint(const struct jt_job *job, struct jt_buffer *records);
