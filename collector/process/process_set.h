/* process_set.h: the totals of a changing set of processes. A process's figures include the children that it has
 * waited for, so one that leaves is added to the total only if no ancestor in the set outlived it. */
#pragma once

#include "collector/process/pids.h"
#include "collector/process/programs.h"

struct jt_process_set {
    struct jt_member *members; /* by pid */
    size_t count;
    struct jt_sample departed;
    bool had_stray; /* one whose parent was outside the set, so that nobody inherits its last figures */
};

struct jt_process_look {
    int proc;
    pid_t keeper;      /* the process that reaps the others, and is not the job's own work; or 0 */
    bool keeper_hides; /* there is one, but it is not known: it may yet turn up with the figures of those that left
                        */
    bool with_memory;  /* for a job with no cgroup */
    struct jt_programs *programs;
    struct jt_recorder *recorder;
};

void jt_process_set_init(struct jt_process_set *set);
void jt_process_set_free(struct jt_process_set *set);
/* Takes sorted pids as the set now, and gives its CPU time, I/O, thread states and, if asked for, memory need. */
struct jt_sample jt_process_set_read(struct jt_process_set *set, const struct jt_pids *pids,
                                     const struct jt_process_look *look);
