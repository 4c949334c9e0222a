/* thread.h: threads for calls that may never return. */
#pragma once

/* The thread is detached and takes no signals. Returns 0 or an errno value. */
int jt_thread_start(void *(*work)(void *), void *argument);
