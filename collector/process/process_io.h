/* process_io.h: I/O as /proc/PID/io counts it, which unlike a cgroup's counters includes NFS and Lustre. A
 * process's figures include those of the children that it has waited for. */
#pragma once

#include "collector/cgroup/cgroup.h"

enum { JT_READ_BYTES, JT_WRITE_BYTES, JT_RCHAR, JT_WCHAR, JT_SYSCR, JT_SYSCW, JT_IO_COUNTERS };

struct jt_io {
    int64_t of[JT_IO_COUNTERS];
};

/* Sets the I/O counters from the text of an `io` file. */
void jt_process_take_io(const char *text, struct jt_sample *counters);
/* Of a file such as /proc/self/io. Returns the length of the text that it read, or -1. */
ssize_t jt_io_read(const char *path, struct jt_io *io);
/* Adds to sum the figures of those processes that can be read. Returns whether any could. */
bool jt_io_add_processes(const struct jt_pids *pids, struct jt_io *sum);
/* False while GPFS is mounted: its traffic passes by the kernel's storage counters. */
bool jt_io_sees_storage(const char *proc_root);
void jt_io_note(const struct jt_io *io, bool with_storage, struct jt_recorder *recorder);
