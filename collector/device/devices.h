/* devices.h: what belongs to the node rather than to a job's cgroup: GPUs, shared file systems, networks and
 * energy. Each is read once for the node, and then given to jobs. Only the calls for --check wait. Times are
 * monotonic. */
#pragma once

#include "collector/device/gpus.h"

struct jt_devices;

struct jt_devices *jt_devices_open(const struct jt_settings *settings); /* borrows settings */
void jt_devices_close(struct jt_devices *devices);                      /* after its jobs; accepts NULL */
/* For --check: a line for each source, saying what it measures, or why it cannot. It waits for them. */
void jt_devices_describe(struct jt_devices *devices, struct jt_buffer *text);
void jt_devices_await(struct jt_devices *devices); /* as jt_gpus_await */
/* Reads what cannot wait for the next sample: a GPU that keeps no sums, a counter that wraps soon. Returns the
 * time at which to call again, or JT_UNKNOWN; ask again after jobs were noted. */
int64_t jt_devices_poll(struct jt_devices *devices, int64_t now);

/* One job's share. While two are open, the node counts as shared. */
struct jt_job_devices;

/* totals has the last points of an earlier collector, to carry on from; it is borrowed until the close. */
struct jt_job_devices *jt_job_devices_open(struct jt_devices *devices, const struct jt_series *totals, int64_t now);
void jt_job_devices_close(struct jt_job_devices *job, int64_t now);
struct jt_job_gpus *jt_job_devices_gpus(const struct jt_job_devices *job);
/* Call it at least once an interval, with the job's processes, when a sample is about to be made or a step ends. */
void jt_job_devices_note(struct jt_job_devices *job, const struct jt_pids *pids, struct jt_recorder *recorder,
                         int64_t now);
