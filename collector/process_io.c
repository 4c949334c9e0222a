#include "collector/process_io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

ssize_t jt_io_read(const char *path, struct jt_io *io)
{
    static const char *const keys[JT_IO_COUNTERS] = { "read_bytes:", "write_bytes:", "rchar:", "wchar:" };
    char text[512];
    ssize_t length = jt_file_peek(AT_FDCWD, path, text, sizeof text);
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        io->bytes[i] = jt_or(jt_keyed_number(text, keys[i]), 0);
    return length > 0 ? length : -1;
}

bool jt_io_add_processes(const struct jt_pids *pids, struct jt_io *sum)
{
    struct jt_io *each = jt_alloc(pids->count, sizeof *each);
    bool any = false;
    for (size_t p = 0; p < pids->count; p++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/io", pids->items[p]);
        any |= jt_io_read(path, &each[p]) > 0;
    }
    /* One that is gone by now may have been counted again in its parent. Too low a sum heals; too high does not. */
    for (size_t p = 0; p < pids->count; p++)
        if (kill(pids->items[p], 0) == 0 || errno != ESRCH)
            for (size_t i = 0; i < JT_IO_COUNTERS; i++)
                sum->bytes[i] = jt_add(sum->bytes[i], each[p].bytes[i]);
    free(each);
    return any;
}

bool jt_io_sees_storage(void)
{
    struct jt_buffer mounts = { 0 };
    struct jt_error unreadable;
    bool gpfs = jt_file_read(AT_FDCWD, "/proc/self/mountinfo", 16 * JT_MIB, &mounts, &unreadable) == 0 &&
                strstr(mounts.data, " - gpfs ");
    jt_buffer_free(&mounts);
    return !gpfs;
}

void jt_io_note(const struct jt_io *io, bool with_storage, struct jt_recorder *recorder)
{
    for (enum jt_metric metric = with_storage ? JT_IO_READ : JT_IO_SYSCALL_READ; metric <= JT_IO_SYSCALL_WRITE;
         metric++)
        jt_recorder_note(recorder, metric, 0, io->bytes[metric - JT_IO_READ]);
}
