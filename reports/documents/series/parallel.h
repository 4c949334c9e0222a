/* parallel.h: independent pieces of work, on a few cores at once. */
#pragma once

#include <stddef.h>

/* Calls work for each place below count, in any order, and returns when all are done. It uses at most `threads`,
 * this one included, and no more than the process has cores. */
void jt_in_parallel(size_t count, size_t threads, void (*work)(void *context, size_t place), void *context);
