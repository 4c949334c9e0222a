/* cgroup.h: reading one cgroup, of version 1 or 2. Any read can fail as the job ends; it then gives unknown. */
#pragma once

#include <sys/types.h>

#include "collector/pids.h"
#include "collector/recorder.h"
#include "common/cpuset.h"

struct jt_cgroup {
    int version;
    const char *root; /* the mount, borrowed; for version 1 the folder that holds the controllers */
    char *path;       /* beneath the root, or beneath each controller */
    int fd;           /* of the folder that counts CPU time: a later folder of the same name is another cgroup */
};

/* Where CPU time is counted for a path beneath the root. The caller frees it. */
char *jt_cgroup_folder(int version, const char *root, const char *path);
int jt_cgroup_open(struct jt_cgroup *cgroup, int version, const char *root, const char *path); /* -1 with errno */
void jt_cgroup_close(struct jt_cgroup *cgroup);

int64_t jt_cgroup_cpu_us(const struct jt_cgroup *cgroup);
void jt_cgroup_note_memory(const struct jt_cgroup *cgroup, struct jt_recorder *recorder);
int64_t jt_cgroup_memory_limit(const struct jt_cgroup *cgroup);
bool jt_cgroup_cpuset(const struct jt_cgroup *cgroup, struct jt_cpuset *set);
/* Of the busiest block device, since stacked devices list the same traffic again. Version 2 only. */
void jt_cgroup_block_io(const struct jt_cgroup *cgroup, int64_t *read_bytes, int64_t *write_bytes);

/* Lists, once each, the processes in and beneath the cgroup's child `step`, its slurmstepd included. */
void jt_cgroup_step_pids(const struct jt_cgroup *cgroup, const char *step, struct jt_pids *pids);
