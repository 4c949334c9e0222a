/* devices.h: what belongs to the node rather than to a job's cgroup: GPUs, shared file systems, networks and
 * energy. Each is read once for the node, and then given to jobs. No call here waits for a device. */
#pragma once

#include "collector/process/proc.h"
#include "lib/base/buffer.h"
#include "lib/program/settings.h"
#include "record/recorder.h"

struct jt_devices;

struct jt_devices *jt_devices_open(const struct jt_settings *settings); /* borrows settings */
void jt_devices_close(struct jt_devices *devices);                      /* after its jobs; accepts NULL */
/* For --check: a line for each source, saying what it measures, or why it cannot. This alone waits for them. */
void jt_devices_describe(struct jt_devices *devices, struct jt_buffer *text);
/* Reads what cannot wait for the next sample: a GPU that keeps no sums, a counter that wraps soon. Returns the
 * monotonic time at which to call again, or JT_UNKNOWN; ask again after jobs were noted. */
int64_t jt_devices_poll(struct jt_devices *devices);
/* For simulated time, before the first job. NVML's threads keep the real clock. */
void jt_devices_set_clock(struct jt_devices *devices, int64_t (*monotonic_ms)(void));

/* One job's share. While two are open, the node counts as shared. */
struct jt_job_devices;

/* totals has the last points of an earlier collector, to carry on from; it is borrowed until the close. */
struct jt_job_devices *jt_job_devices_open(struct jt_devices *devices, const struct jt_series *totals);
void jt_job_devices_close(struct jt_job_devices *job); /* accepts NULL */

/* Says, once, which GPUs the job was given, and sets the facts about them. `gpus` is a comma list of the
 * scheduler's indices ("0,1"), UUIDs ("GPU-...", "MIG-...") or device files ("/dev/nvidia0",
 * "/dev/dri/renderD128"); "" is none, and "all" is every GPU of the node. Until this call, a GPU counts only if
 * the driver lists one of the job's processes on it. */
void jt_job_devices_assign(struct jt_job_devices *job, const char *gpus, struct jt_recorder *recorder);
/* Whether the next note depends on the list of processes being fresh. */
bool jt_job_devices_need_pids(const struct jt_job_devices *job);
/* At least once an interval, with the job's processes, when a sample is about to be made or a step ends. A call
 * with NULL reads no more than jt_devices_poll does, and notes what has come in since. */
void jt_job_devices_note(struct jt_job_devices *job, const struct jt_pids *pids, struct jt_recorder *recorder);
