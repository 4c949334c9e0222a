/* huge_pages.h: HugeTLB pages, which are in no resident size, and mostly in no cgroup's figures either. */
#pragma once

#include "collector/process/proc.h"
#include "record/recorder.h"

/* How many the node has in use. One reading serves all jobs. Starts as { 0 }. */
struct jt_huge_pages {
    int64_t bytes, read_at;
};

/* The bytes that these processes hold. It reads no process while the node has none in use. A page that several of
 * them map counts in each, up to what the node has in use. Unknown until the recorder's job has had any, which
 * spares most jobs a column. */
int64_t jt_huge_pages_held(struct jt_huge_pages *node, int proc, const struct jt_pids *pids,
                           const struct jt_recorder *recorder);
/* Whether the cgroup mount has the option that makes them count as a cgroup's memory. */
bool jt_huge_pages_are_in_cgroups(int proc);
