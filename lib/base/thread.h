/* thread.h: threads for calls that may never return, and clocks of CPU time. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* The thread is detached and takes no signals. They return 0 or an errno value. */
int jt_thread_start(void *(*work)(void *), void *argument);
int jt_thread_start_with_stack(void *(*work)(void *), void *argument, size_t stack_bytes); /* 0: the default */

/* The reading of a CPU-time clock, such as CLOCK_THREAD_CPUTIME_ID; or JT_UNKNOWN. */
int64_t jt_cpu_clock_us(clockid_t clock);
