#include "collector/job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <zlib.h>

#include "collector/job_io.h"
#include "collector/prolog.h"
#include "collector/topology.h"
#include "common/chunk.h"
#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/times.h"

enum { WATCH_DEPTH = 2 }; /* job_N, step_N and, on version 2, user: the folders that tasks are removed from */

struct jt_job {
    const struct jt_settings *settings;
    struct jt_cgroup cgroup;
    ino_t inode;
    struct jt_recorder recorder;
    struct jt_series flushed; /* the last point of each column */
    struct jt_job_io io;
    struct jt_job_devices *devices;
    bool prolog_read;
    struct jt_cpuset cpuset;
    int inotify_fd, *watches;
    size_t watch_count;
    int64_t processes_again_at; /* monotonic */
};

/* The same for as long as the cgroup lives, whichever collector process looks at it. */
static uint64_t token_of(const char *path, ino_t inode)
{
    char boot[64];
    jt_file_peek(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    uLong sum = crc32(crc32(0, (const Bytef *)boot, (uInt)strlen(boot)), (const Bytef *)path, (uInt)strlen(path));
    return (uint64_t)sum << 32 ^ inode;
}

static void watch_folders(struct jt_job *job, const char *folder, int depth)
{
    int watch = inotify_add_watch(job->inotify_fd, folder, IN_CREATE | IN_DELETE | IN_ONLYDIR);
    struct jt_strings names = { 0 };
    if (watch >= 0)
        *JT_PUSH(job->watches, job->watch_count) = watch;
    if (depth < WATCH_DEPTH)
        jt_dir_list(AT_FDCWD, folder, true, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *child = jt_format("%s/%s", folder, names.items[i]);
        if (!jt_text_after(names.items[i], "task_"))
            watch_folders(job, child, depth + 1);
        free(child);
    }
    jt_strings_free(&names);
}

static void renew_watches(struct jt_job *job)
{
    char *folder = jt_cgroup_folder(job->cgroup.version, job->cgroup.root, job->cgroup.path);
    int *old = job->watches;
    size_t old_count = job->watch_count;
    job->watches = NULL;
    job->watch_count = 0;
    watch_folders(job, folder, 0);
    /* The kernel does not drop the watch of a removed cgroup by itself. */
    for (size_t i = 0; i < old_count; i++)
        if (!jt_job_owns_watch(job, old[i]))
            inotify_rm_watch(job->inotify_fd, old[i]);
    free(old);
    free(folder);
}

/* Slurm sets the limits just after it makes the cgroup, and changes them when a job is resized. */
static void read_facts(struct jt_job *job)
{
    struct jt_recorder *recorder = &job->recorder;
    struct jt_cpuset cpuset = { 0 };
    int64_t limit = jt_cgroup_memory_limit(&job->cgroup);
    if (jt_known(limit) && limit != recorder->facts.memory_limit_bytes) {
        recorder->facts.memory_limit_bytes = limit;
        recorder->facts_changed = true;
    }
    if (jt_cgroup_cpuset(&job->cgroup, &cpuset) && memcmp(&cpuset, &job->cpuset, sizeof cpuset) != 0) {
        job->cpuset = cpuset;
        jt_topology_describe(job->settings->text[JT_SET_SYSFS_ROOT], &cpuset, &recorder->facts);
        recorder->facts_changed = true;
    }
    char *gpus = job->prolog_read
                     ? NULL
                     : jt_prolog_read(job->settings->text[JT_SET_HOOK_DIR], &recorder->subject, &recorder->facts);
    if (gpus) {
        jt_job_devices_assign(job->devices, gpus, recorder);
        job->prolog_read = recorder->facts_changed = true;
    }
    free(gpus);
}

static void read_processes(struct jt_job *job)
{
    int64_t began = jt_monotonic_ms();
    struct jt_pids pids = { 0 };
    jt_job_io_note(&job->io, &job->cgroup, &pids, &job->recorder);
    jt_job_devices_note(job->devices, &pids, &job->recorder);
    free(pids.items);
    /* However many steps a job of many processes starts, reading them takes at most a twentieth of the time. */
    job->processes_again_at = began + 20 * (jt_monotonic_ms() - began - 1);
}

static bool read_cpu(struct jt_job *job)
{
    int64_t used = jt_cgroup_cpu_us(&job->cgroup);
    jt_recorder_note(&job->recorder, JT_CPU_USED, 0, used);
    return jt_known(used);
}

void jt_job_tick(struct jt_job *job)
{
    bool due = jt_recorder_is_due(&job->recorder);
    if (!read_cpu(job))
        return;
    if (due)
        read_facts(job);
    jt_cgroup_note_memory(&job->cgroup, &job->recorder);
    jt_job_devices_note(job->devices, NULL, &job->recorder);
    if (due) {
        read_processes(job);
        read_cpu(job); /* again, since the sample takes the time of its last reading */
        jt_recorder_sample(&job->recorder);
    }
}

void jt_job_sample_now(struct jt_job *job)
{
    job->recorder.next_sample = 0;
    jt_job_tick(job);
}

void jt_job_steps_changed(struct jt_job *job)
{
    if (!read_cpu(job))
        return;
    jt_cgroup_note_memory(&job->cgroup, &job->recorder);
    if (jt_monotonic_ms() >= job->processes_again_at) {
        read_processes(job);
        read_facts(job);
    }
    renew_watches(job);
}

static void remember(struct jt_series *flushed, const struct jt_series *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        const struct jt_column *column = &samples->columns[i];
        const struct jt_column *kept = jt_series_find(flushed, column->metric, column->device);
        struct jt_point last = column->points[column->count - 1];
        if (kept)
            kept->points[0] = last;
        else
            jt_series_add(flushed, column->metric, column->device, last.at, last.value);
    }
}

struct jt_job *jt_job_open(const struct jt_found_job *found, const struct jt_settings *settings, int inotify_fd,
                           struct jt_devices *devices, const struct jt_observations *earlier)
{
    struct jt_job *job = jt_alloc(1, sizeof *job);
    struct stat status;
    if (jt_cgroup_open(&job->cgroup, found->version, settings->text[JT_SET_CGROUP_ROOT], found->path) < 0 ||
        fstat(job->cgroup.fd, &status) < 0) {
        jt_job_close(job);
        return NULL;
    }
    struct jt_subject subject = { .token = token_of(found->path, status.st_ino) };
    jt_subject_set(&subject, settings->text[JT_SET_CLUSTER], found->raw_id, settings->text[JT_SET_HOST]);
    job->settings = settings;
    job->inotify_fd = inotify_fd;
    job->inode = status.st_ino;
    jt_recorder_init(&job->recorder, &subject, settings->number[JT_SET_INTERVAL]);
    job->recorder.facts.uid = found->uid;
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->items[i].subject.token == subject.token)
            remember(&job->flushed, &earlier->items[i].series);
    jt_job_io_init(&job->io, &job->flushed);
    job->devices = jt_job_devices_open(devices, &job->flushed);
    renew_watches(job);
    jt_job_tick(job);
    return job;
}

void jt_job_close(struct jt_job *job)
{
    for (size_t i = 0; i < job->watch_count; i++)
        inotify_rm_watch(job->inotify_fd, job->watches[i]);
    free(job->watches);
    jt_job_devices_close(job->devices);
    jt_job_io_free(&job->io);
    jt_series_free(&job->flushed);
    jt_recorder_free(&job->recorder);
    jt_cgroup_close(&job->cgroup);
    free(job);
}

const struct jt_subject *jt_job_subject(const struct jt_job *job)
{
    return &job->recorder.subject;
}

bool jt_job_is_at(const struct jt_job *job, const char *path)
{
    return strcmp(job->cgroup.path, path) == 0;
}

bool jt_job_is_gone(const struct jt_job *job)
{
    char *folder = jt_cgroup_folder(job->cgroup.version, job->cgroup.root, job->cgroup.path);
    struct stat status;
    bool gone = stat(folder, &status) < 0 || status.st_ino != job->inode;
    free(folder);
    return gone;
}

bool jt_job_owns_watch(const struct jt_job *job, int watch)
{
    for (size_t i = 0; i < job->watch_count; i++)
        if (job->watches[i] == watch)
            return true;
    return false;
}

void jt_job_flush(struct jt_job *job, struct jt_buffer *records)
{
    remember(&job->flushed, &job->recorder.samples);
    jt_recorder_flush(&job->recorder, records);
    jt_prolog_keep(job->settings->text[JT_SET_HOOK_DIR], &job->recorder.subject);
}

void jt_job_finish(struct jt_job *job, struct jt_buffer *records)
{
    jt_recorder_finish(&job->recorder, records);
}

void jt_job_checkpoint(const struct jt_job *job, struct jt_buffer *records)
{
    struct jt_series ended_steps = { 0 };
    jt_job_io_checkpoint(&job->io, job->recorder.sampled_at, &ended_steps);
    jt_chunk_write(records, &job->recorder.subject, &ended_steps);
    jt_series_free(&ended_steps);
    jt_chunk_write(records, &job->recorder.subject, &job->flushed);
    jt_event_write(records, &job->recorder.subject, job->recorder.sampled_at, &job->recorder.facts);
}
