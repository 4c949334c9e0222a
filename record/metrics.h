/* metrics.h: what a series can hold. The numbers are stored in records: never change or reuse one. Counters
 * are cumulative from the birth of what is observed. A metric that cannot be read has no column. */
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
    JT_CPU_SYSTEM = 13,      /* counter, µs: the part of JT_CPU_USED that was spent in the kernel */
    JT_CPU_THROTTLED = 14,   /* counter, µs: time for which a CPU quota held the job back */
    JT_CPU_PRESSURE = 15,    /* counter, µs: time in which some task waited for a CPU */
    JT_MEMORY_PRESSURE = 16, /* counter, µs: ... for memory */
    JT_IO_PRESSURE = 17,     /* counter, µs: ... for storage */
    JT_MEMORY_SWAP = 18,     /* gauge, bytes */
    JT_OOM_KILLS = 19,       /* counter: processes killed for lack of memory */
    JT_THREADS_READY = 20,   /* gauge: threads running or waiting for a CPU at the moment of the sample */
    JT_THREADS_BLOCKED = 21, /* gauge: threads in uninterruptible sleep, which mostly means I/O */
    JT_IO_READ_CALLS = 22,   /* counter */
    JT_IO_WRITE_CALLS = 23,  /* counter */

    /* One column per hardware thread, step or program. They change slowly, and need not be in every sample. */
    JT_THREAD_CPU = 24,       /* counter, µs; the device number is the kernel's CPU number */
    JT_STEP_CPU = 25,         /* counter, µs; the device number is a place in the event's `steps` */
    JT_STEP_MEMORY_PEAK = 26, /* gauge, bytes: the step's highest need so far */
    JT_STEP_OOM_KILLS = 27,   /* counter */
    JT_PROGRAM_CPU = 28,      /* counter, µs; the device number is a place in the event's `programs` */

    /* One column per GPU; the device number is a place in the event's `gpu_addresses`. */
    JT_GPU_BUSY = 9,         /* counter, µs: time weighted by utilization */
    JT_GPU_WATCHED = 10,     /* counter, µs: time for which the utilization is known */
    JT_GPU_MEMORY = 11,      /* gauge, bytes: the job's device allocations */
    JT_GPU_ENERGY = 12,      /* counter, mJ: of the card, or of the whole socket for an APU */
    JT_GPU_MEMORY_BUSY = 29, /* counter, µs: watched time weighted by the use of memory bandwidth */
    JT_GPU_SM_ACTIVE = 30,   /* counter, µs: ... by the share of multiprocessors at work */
    JT_GPU_OCCUPANCY = 31,   /* counter, µs: ... by the share of their warp slots in use */
    JT_GPU_THROTTLED = 32,   /* counter, µs: watched time in which heat or power held the clock down */

    /* The whole node's, since the job began. They are the job's own only while JT_NODE_SHARED stands still. */
    JT_NODE_SHARED = 33,      /* counter, µs: time in which another job was on the node */
    JT_NODE_FS_READ = 34,     /* counter, bytes; the device number is a jt_file_system */
    JT_NODE_FS_WRITE = 35,    /* counter, bytes */
    JT_NODE_FS_METADATA = 36, /* counter: opens, closes, stats, creates, removals and directory reads */
    JT_NODE_RECEIVED = 37,    /* counter, bytes; the device number is a jt_network */
    JT_NODE_SENT = 38,        /* counter, bytes */
    JT_NODE_ENERGY = 39,      /* counter, mJ: CPU packages and DRAM, without any socket that is an APU */
};

enum jt_file_system { JT_GPFS, JT_LUSTRE, JT_NFS, JT_FILE_SYSTEMS };
enum jt_network { JT_INFINIBAND, JT_ETHERNET, JT_NETWORKS };
