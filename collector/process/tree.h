/* tree.h: the processes that descend from this one, which is a subreaper, as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collector/process/process_io.h"
#include "collector/process/tree_programs.h"

struct jt_cpu_time {
    int64_t used_us, system_us;
};

struct jt_process {
    pid_t pid, parent;
    bool gone;
    bool forked;           /* and has not called exec: it shares pages with its parent */
    bool ignores_children; /* SIGCHLD is ignored, so their figures never reach it */
    unsigned sightings;
    struct jt_cpu_time cpu; /* with the children that it has waited for */
    int64_t own_cpu_us;     /* without them, as far as it has been put down to a program */
    int64_t threads;
    char state;                                  /* of its main thread */
    int64_t anonymous, shared, highest_resident; /* bytes */
    int64_t anonymous_of_others;                 /* the part of `anonymous` that is counted in other processes */
};

/* Starts as { 0 }. */
struct jt_tree {
    struct jt_process *processes; /* by pid */
    size_t count;
    struct jt_pids strangers;    /* by pid: processes known not to be ours */
    int64_t newest_pid;          /* of the whole system, at the last search */
    struct jt_cpu_time unreaped; /* last seen in processes that nobody waited for */
    struct jt_tree_programs programs;
};

/* Call once, before the command starts. */
void jt_tree_exclude_present(struct jt_tree *tree);
/* Finds new processes, drops ended ones, and reads the memory of each. */
void jt_tree_refresh(struct jt_tree *tree);
/* Reads each one's CPU time, and returns the sum together with `unreaped`. */
struct jt_cpu_time jt_tree_cpu(struct jt_tree *tree);
/* For a child that has ended, before it is reaped: puts its last CPU time down to its program. */
void jt_tree_last_look(struct jt_tree *tree, pid_t pid);
/* After jt_tree_cpu: how many threads are ready to run, and how many are blocked. Without may_read,
 * only if no process has several threads, which costs nothing. */
void jt_tree_note_threads(const struct jt_tree *tree, bool may_read, struct jt_recorder *recorder);
struct jt_pids jt_tree_pids(const struct jt_tree *tree); /* the caller frees its items */
bool jt_tree_add_io(const struct jt_tree *tree, struct jt_io *sum);
struct jt_process *jt_tree_find(const struct jt_tree *tree, pid_t pid);
void jt_tree_free(struct jt_tree *tree);

/* Reads /proc/PID/NAME as jt_file_peek does. */
bool jt_process_peek(pid_t pid, const char *name, char *text, size_t size);
/* From such a text, a line such as "RssAnon: 12 kB", in bytes; or JT_UNKNOWN. */
int64_t jt_process_bytes(const char *text, const char *key);
