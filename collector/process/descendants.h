/* descendants.h: runs a command as a child that cannot tell the difference, and finds and reaps all that descends
 * from it. One per process. */
#pragma once

#include "collector/process/process_set.h"
#include "lib/base/error.h"

struct jt_descendants;

/* Makes this process a subreaper, and starts argv. Borrows proc and set. NULL, with the errnum of the failed fork
 * or exec, on failure. */
struct jt_descendants *jt_descendants_start(char *const argv[], int proc, struct jt_process_set *set,
                                            struct jt_error *err);
/* Waits up to wait_ms, meanwhile reaping orphans and passing signals on. Returns true, with the wait status, as
 * soon as the command has ended. */
bool jt_descendants_wait(struct jt_descendants *family, int64_t wait_ms, int *status);
/* Adds new descendants to the set. */
void jt_descendants_search(struct jt_descendants *family);
/* The CPU time, I/O and highest resident size of those that were reaped. */
struct jt_sample jt_descendants_reaped(const struct jt_descendants *family);
/* Ends the subreaping, and puts signals back as they were. */
void jt_descendants_close(struct jt_descendants *family);
