/* recycle.h: a request makes and drops thousands of small JSON values, which is more than malloc keeps at hand. A
 * bin keeps them for the next request, which saves a seventh of serve's CPU time. They are malloc's own blocks, so
 * plain free() still takes any of them. */
#pragma once

/* Before there are threads, and after them. */
void jt_recycle_start(void);
void jt_recycle_stop(void);
/* Between these, this thread has a bin if one is free. */
void jt_recycle_begin(void);
void jt_recycle_end(void);
