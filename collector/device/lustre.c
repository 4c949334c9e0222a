/* The Lustre client's statistics, one file per mount. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/device/sampler.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"

enum { SAMPLES = 1, SUM = 6 }; /* places in a line */

static bool add_mounts(struct jt_sampler *sampler, const char *root, const char *below)
{
    jt_autofree char *directory = jt_format("%s/%s/lustre/llite", root, below);
    jt_auto(jt_strings) mounts = { 0 };
    bool any = false;
    jt_dir_list(AT_FDCWD, directory, true, &mounts);
    for (size_t i = 0; i < mounts.count; i++) {
        char *path = jt_format("%s/%s/stats", directory, mounts.items[i]);
        if (access(path, F_OK) == 0)
            any = jt_sampler_file(sampler, path);
        else
            free(path);
    }
    return any;
}

static int find(struct jt_sampler *sampler, struct jt_error *err)
{
    const char *sysfs = sampler->settings->text[JT_SET_SYSFS_ROOT],
               *proc = sampler->settings->text[JT_SET_PROC_ROOT];
    if (!add_mounts(sampler, sysfs, "kernel/debug"))
        add_mounts(sampler, proc, "fs");
    jt_sampler_sweep(sampler);
    if (!sampler->count)
        return jt_fail(err, ENOENT, "no mount in %s/kernel/debug/lustre, which only root can read, or %s/fs/lustre",
                       sysfs, proc);
    return 0;
}

static void add_up(char *text, int64_t *totals)
{
    static const char *const operations[] = { "open ",   "close ", "getattr ", "setattr ", "create ",
                                              "mknod ",  "link ",  "symlink ", "unlink ",  "mkdir ",
                                              "rename ", "rmdir ", "readdir ", "statfs " };
    while (text) {
        const char *line = strsep(&text, "\n");
        if (jt_text_after(line, "read_bytes "))
            totals[JT_IN] = jt_line_number(line, SUM);
        if (jt_text_after(line, "write_bytes "))
            totals[JT_OUT] = jt_line_number(line, SUM);
        for (size_t i = 0; i < JT_COUNT(operations); i++)
            if (jt_text_after(line, operations[i]))
                totals[JT_OPERATIONS] = jt_add(totals[JT_OPERATIONS], jt_line_number(line, SAMPLES));
    }
}

static int read_mounts(struct jt_sampler *sampler, int64_t now, struct jt_error *err)
{
    int result = -1;
    for (size_t i = 0; i < sampler->count; i++) {
        jt_auto(jt_buffer) text = { 0 };
        int64_t totals[JT_SAMPLER_METERS] = { 0 }; /* a counter at zero has no line */
        if (jt_kept_file_text(&sampler->channels[i].file, &text) < 0) {
            jt_error_set_errno(err, "cannot read %s", sampler->channels[i].name);
        } else if (!strstr(text.data, "snapshot_time")) {
            jt_error_set(err, EBADMSG, "%s has no snapshot_time", sampler->channels[i].name);
        } else {
            add_up(text.data, totals);
            jt_sampler_count(sampler, &sampler->channels[i], totals, now);
            result = 0;
        }
    }
    return result;
}

const struct jt_sampler_kind jt_lustre = {
    .name = "Lustre", JT_FILE_SYSTEM_KIND, .device = JT_LUSTRE, .find = find, .read = read_mounts
};
