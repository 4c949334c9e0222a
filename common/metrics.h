/* metrics.h: what a series can hold. The numbers are stored in records: never change or reuse one. Counters
 * are cumulative from the birth of what is observed. GPU metrics have one column per device. */
#pragma once

enum jt_metric {
    JT_CPU_USED = 1,         /* counter, µs: user plus system time */
    JT_MEMORY_NEED = 2,      /* gauge, bytes: anonymous plus shared; the highest since the last sample */
    JT_MEMORY_CACHE = 3,     /* gauge, bytes: page cache */
    JT_MEMORY_BOUND = 4,     /* gauge, bytes: the kernel's peak so far, cache included */
    JT_IO_READ = 5,          /* counter, bytes: fetched from storage */
    JT_IO_WRITE = 6,         /* counter, bytes: sent, or bound for, storage */
    JT_IO_SYSCALL_READ = 7,  /* counter, bytes: through read calls on any descriptor */
    JT_IO_SYSCALL_WRITE = 8, /* counter, bytes: through write calls */
    JT_GPU_BUSY = 9,         /* counter, µs: time weighted by utilization */
    JT_GPU_WATCHED = 10,     /* counter, µs: time for which the utilization is known */
    JT_GPU_MEMORY = 11,      /* gauge, bytes: the job's device allocations */
    JT_GPU_ENERGY = 12,      /* counter, mJ: of the card, or of the whole socket for an APU */
};
