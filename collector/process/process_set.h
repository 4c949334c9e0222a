/* process_set.h: follows a changing set of processes, for the collector and for `jobtally run`. A process stays in
 * the set until it is gone from /proc. Its figures include the children that it has waited for, so one that leaves
 * is added to the total only if nobody inherits its figures. */
#pragma once

#include "collector/process/proc.h"
#include "collector/process/programs.h"

struct jt_process_set;

/* Borrows proc and programs. `subreaper` says that the processes descend from the caller, which reaps the orphans
 * and counts their figures itself. Such a set also reads CPU clocks, which are finer than ticks. */
struct jt_process_set *jt_process_set_new(int proc, struct jt_programs *programs, bool subreaper);
void jt_process_set_free(struct jt_process_set *set);

void jt_process_set_add(struct jt_process_set *set, pid_t pid); /* does nothing if it is there */
bool jt_process_set_has(const struct jt_process_set *set, pid_t pid);
void jt_process_set_list(const struct jt_process_set *set, struct jt_pids *pids);
/* Names the process that reaps the others and is not the job's own work, such as slurmstepd. 0 says that there is
 * one that was not found yet; it may turn up with the figures of those that left. */
void jt_process_set_reaper(struct jt_process_set *set, pid_t reaper);

/* A reading has two halves, so that many sets can share one wait for the guard. The set must not change in between.
 * The first is as jt_guard_ask. Without may_list, threads are counted only if no process has several. */
void jt_process_set_ask(struct jt_process_set *set, bool may_list, int64_t *cost_us);
/* The second credits each process's program, and returns the set's total CPU time and I/O. A process that does not
 * answer counts with its last figures, and as one blocked thread. */
struct jt_sample jt_process_set_read(struct jt_process_set *set);
/* These are of the last reading. The second adds to the counts of ready and blocked threads. */
enum jt_process_reply jt_process_set_worst_reply(const struct jt_process_set *set);
void jt_process_set_count_threads(const struct jt_process_set *set, struct jt_sample *sample);
/* After that too: the largest resident size, with the files that the process maps. 0 for an empty set. */
int64_t jt_process_set_largest(const struct jt_process_set *set);
/* Reads each process's memory, and returns the need and, as the bound, the sum of the highest resident sizes.
 * may_correct allows the expensive reading that counts a shared page once; it is for a subreaper's set only. */
struct jt_sample jt_process_set_read_memory(struct jt_process_set *set, bool may_correct);
/* A subreaper's set also makes that reading when copies.h says so. This is the CPU time that those have taken. */
int64_t jt_process_set_copies_cost(const struct jt_process_set *set);
/* For a child that has ended, before it is reaped: credits its last CPU time to its program. */
void jt_process_set_credit_ended(struct jt_process_set *set, pid_t pid);

/* The figures of the processes that left and that nobody inherited. The caller may add to them. */
struct jt_sample *jt_process_set_departed(struct jt_process_set *set);
/* Whether a working process had a parent outside the set, so that the reaper does not get its last figures. */
bool jt_process_set_had_orphan(const struct jt_process_set *set);
