/* process_stat.h: what /proc says of one process. Calls take the descriptor of the proc mount. */
#pragma once

#include <sys/types.h>

#include "record/metrics.h"

struct jt_process_stat {
    pid_t pid, parent, session;
    int64_t started; /* ticks since boot; with the pid it names one process */
    int64_t threads;
    int64_t own_cpu_us;
    int64_t cpu_us, system_us; /* with the children that it has waited for */
    char state, name[16];
};

/* As jt_file_peek, for a file of that process. */
ssize_t jt_process_peek(int proc, pid_t pid, const char *file, char *text, size_t size);
bool jt_process_stat_read(int proc, pid_t pid, struct jt_process_stat *stat); /* false if it is gone */
/* Adds to the counts of ready and blocked threads. */
void jt_process_count_threads(int proc, const struct jt_process_stat *stat, struct jt_sample *counters);
/* One variable that the process was started with, for the caller to free; or NULL. Its user can set it at will. */
char *jt_process_variable(int proc, pid_t pid, const char *name);
