/* hook_files.h: the files that scheduler hooks leave in the hook directory: a note before a job starts, and reports
 * of final counters in HOSTNAME.inbox, which only root can enter. A hook reads the counters itself and writes one
 * file, so it never waits for the collector. docs/internals/sampling.md has the formats. */
#pragma once

#include <sys/types.h>

#include "lib/program/settings.h"
#include "record/event.h"
#include "record/metrics.h"

/* As jt_file_peek, but only for a plain file of root's, or of the collector's own account. */
bool jt_hook_file_read(int dir, const char *path, char *text, size_t size);

/* Fills in what the note says of the job, or returns false if there is no whole note yet. *gpus becomes its list of
 * GPUs and *slurm_conf the file that slurmd uses, for the caller to free, if it has them. */
bool jt_note_read(const struct jt_settings *settings, const char *raw_id, struct jt_event *facts, char **gpus,
                  char **slurm_conf);
/* Marks the note as in use now. It must outlive the job's cgroup, which may come back with the next step. */
void jt_note_touch(const struct jt_settings *settings, const char *raw_id);
/* Removes notes that have not been in use for two hours. */
void jt_notes_sweep(const struct jt_settings *settings);

struct jt_hook_report {
    char raw_id[JT_NAME_MAX + 1];
    char path[512]; /* of the job's cgroup, beneath the root */
    char step[64];  /* the child that it is about; "" for the job alone */
    int64_t inode, uid;
    int64_t at;       /* monotonic */
    bool last;        /* the step's tasks, or the job, have ended */
    bool left_behind; /* processes outlived the tasks, and their I/O is not in the step's */
    struct jt_sample job, of_step;
};

/* Makes the directory if need be, and tells the hooks that it is being read. The caller frees the path. */
char *jt_inbox_prepare(const char *hook_dir, struct jt_error *err);
bool jt_inbox_is_private(const char *directory, uid_t account); /* no link, and no other but root can write to it */
char *jt_inbox_path(const char *hook_dir);
/* Hands over each report, the oldest first, and removes it. */
void jt_inbox_drain(const char *path, void (*take)(void *context, const struct jt_hook_report *report),
                    void *context);
