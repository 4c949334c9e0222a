/* pids.h: lists of process ids. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Starts as { 0 }; free its items. */
struct jt_pids {
    pid_t *items;
    size_t count;
};

void jt_pids_add(struct jt_pids *pids, pid_t pid);
void jt_pids_sort_unique(struct jt_pids *pids);
bool jt_pids_have(const struct jt_pids *sorted, pid_t pid);
int jt_pid_compare(const void *a, const void *b); /* also for structs that start with a pid */
