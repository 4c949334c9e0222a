/* guard.h: keeps a process that hangs from holding up its reader. Most files in /proc/PID wait for a lock of that
 * process, which it keeps for as long as it hangs in exec or on a dead file system, and only a fatal signal ends
 * the wait. So a helper thread reads them. If it falls asleep, it is left behind and another takes over.
 *
 * One thread of a program may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum jt_process_reply {
    JT_PROCESS_ANSWERED,
    JT_PROCESS_LATE, /* no answer yet; a healthy process can be caught in its exec */
    JT_PROCESS_HUNG, /* no answer for a second or more */
};

/* The start of a larger struct, which has the arguments and results of `read`. That may outlive its caller, so the
 * struct must not point to the caller's memory. */
struct jt_process_request {
    int proc;
    pid_t pid;
    enum jt_process_reply reply;
};

/* Asks that `read` be called for each of an array of requests, and its reply be set. One that is not answered is
 * otherwise left as it was. The CPU time is added to *cost_us, unless that is NULL. Both are borrowed until the
 * next jt_guard_wait. */
void jt_guard_ask(void (*read)(void *request), void *requests, size_t count, size_t size, int64_t *cost_us);
/* Reads all that was asked for. The switches of thread cost as much as reading a few processes, so ask for much. */
void jt_guard_wait(void);
/* Whether the caller is within a `read`, where it reads files directly, and must not call the above. */
bool jt_guard_is_helper(void);
