/* The Lustre client's statistics, one file per mount. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/source.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum { SAMPLES = 1, SUM = 6 }; /* places in a line */

static bool add_mounts(struct jt_source *source, const char *root, const char *below)
{
    char *directory = jt_format("%s/%s/lustre/llite", root, below);
    struct jt_strings mounts = { 0 };
    bool any = false;
    jt_dir_list(AT_FDCWD, directory, true, &mounts);
    for (size_t i = 0; i < mounts.count; i++) {
        char *path = jt_format("%s/%s/stats", directory, mounts.items[i]);
        if (access(path, F_OK) == 0)
            any = jt_source_file(source, path);
        else
            free(path);
    }
    jt_strings_free(&mounts);
    free(directory);
    return any;
}

static int find(struct jt_source *source, struct jt_error *err)
{
    const char *sysfs = source->settings->text[JT_SET_SYSFS_ROOT], *proc = source->settings->text[JT_SET_PROC_ROOT];
    if (!add_mounts(source, sysfs, "kernel/debug"))
        add_mounts(source, proc, "fs");
    jt_source_sweep(source);
    if (!source->count)
        return jt_fail(err, ENOENT, "no mount in %s/kernel/debug/lustre, which only root can read, or %s/fs/lustre",
                       sysfs, proc);
    return 0;
}

static void add_up(char *text, int64_t *totals)
{
    static const char *const operations[] = { "open ",   "close ", "getattr ", "setattr ", "create ",
                                              "mknod ",  "link ",  "symlink ", "unlink ",  "mkdir ",
                                              "rename ", "rmdir ", "readdir ", "statfs " };
    for (char *line; (line = strsep(&text, "\n"));) {
        if (jt_text_after(line, "read_bytes "))
            totals[JT_IN] = jt_line_number(line, SUM);
        if (jt_text_after(line, "write_bytes "))
            totals[JT_OUT] = jt_line_number(line, SUM);
        for (size_t i = 0; i < JT_COUNT(operations); i++)
            if (jt_text_after(line, operations[i]))
                totals[JT_OPERATIONS] = jt_add(totals[JT_OPERATIONS], jt_line_number(line, SAMPLES));
    }
}

static int read_mounts(struct jt_source *source, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < source->count; i++) {
        struct jt_buffer text = { 0 };
        int64_t totals[JT_SOURCE_METERS] = { 0 }; /* a counter at zero has no line */
        if (jt_kept_file_text(&source->parts[i].file, &text) < 0) {
            jt_error_set_errno(err, "cannot read %s", source->parts[i].name);
        } else if (!strstr(text.data, "snapshot_time")) {
            jt_error_set(err, EBADMSG, "%s has no snapshot_time", source->parts[i].name);
        } else {
            add_up(text.data, totals);
            jt_source_count(source, &source->parts[i], totals, now);
            result = 0;
        }
        jt_buffer_free(&text);
    }
    return result;
}

const struct jt_source_kind jt_lustre = JT_FILE_SYSTEM_KIND("Lustre", JT_LUSTRE, find, read_mounts);
