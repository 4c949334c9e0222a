#include "collector/process/process_io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

static const struct {
    const char *key;
    enum jt_metric metric;
} lines[JT_IO_COUNTERS] = {
    [JT_READ_BYTES] = { "read_bytes:", JT_IO_READ }, [JT_WRITE_BYTES] = { "write_bytes:", JT_IO_WRITE },
    [JT_RCHAR] = { "rchar:", JT_IO_SYSCALL_READ },   [JT_WCHAR] = { "wchar:", JT_IO_SYSCALL_WRITE },
    [JT_SYSCR] = { "syscr:", JT_IO_READ_CALLS },     [JT_SYSCW] = { "syscw:", JT_IO_WRITE_CALLS },
};

void jt_process_take_io(const char *text, struct jt_sample *counters)
{
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        counters->of[lines[i].metric] = jt_keyed_number(text, lines[i].key);
}

ssize_t jt_io_read(const char *path, struct jt_io *io)
{
    char text[512];
    ssize_t length = jt_file_peek(AT_FDCWD, path, text, sizeof text);
    for (size_t i = 0; i < JT_IO_COUNTERS; i++)
        io->of[i] = jt_or(jt_keyed_number(text, lines[i].key), 0);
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
                sum->of[i] = jt_add(sum->of[i], each[p].of[i]);
    free(each);
    return any;
}

bool jt_io_sees_storage(const char *proc_root)
{
    struct jt_buffer mounts = { 0 };
    struct jt_error unreadable;
    char *path = jt_format("%s/self/mountinfo", proc_root);
    bool gpfs =
        jt_file_read(AT_FDCWD, path, 16 * JT_MIB, &mounts, &unreadable) == 0 && strstr(mounts.data, " - gpfs ");
    jt_buffer_free(&mounts);
    free(path);
    return !gpfs;
}

void jt_io_note(const struct jt_io *io, bool with_storage, struct jt_recorder *recorder)
{
    for (size_t i = with_storage ? 0 : JT_RCHAR; i < JT_IO_COUNTERS; i++)
        jt_recorder_note(recorder, lines[i].metric, 0, io->of[i]);
}
