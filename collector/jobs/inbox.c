#include "collector/jobs/inbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/jobs/prolog.h"
#include "collector/process/process_io.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "record/series.h"

char *jt_inbox_path(const char *hook_dir)
{
    char *host = jt_host_name(), *path = jt_format("%s/%s.inbox", hook_dir, host);
    free(host);
    return path;
}

bool jt_inbox_is_private(const char *directory, uid_t account)
{
    struct stat status;
    return lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) && !(status.st_mode & 022) &&
           (status.st_uid == 0 || status.st_uid == account);
}

/* The inbox is emptied, so nobody else may be able to make it a link to another directory. */
static int make_private(const char *directory, mode_t mode, struct jt_error *err)
{
    int dir = jt_dir_make(directory, mode, err);
    if (dir < 0 || jt_inbox_is_private(directory, geteuid()))
        return dir;
    jt_close(dir);
    return jt_fail(err, EPERM, "%s is a link, or others could write to it", directory);
}

char *jt_inbox_prepare(const char *hook_dir, struct jt_error *err)
{
    char *path = jt_inbox_path(hook_dir);
    int outer = make_private(hook_dir, 0755, err), dir = outer < 0 ? -1 : make_private(path, 0700, err);
    int result = dir < 0 ? -1 : jt_file_replace(dir, ".alive", "", 0, false, err);
    jt_close(dir);
    jt_close(outer);
    if (result >= 0)
        return path;
    free(path);
    return NULL;
}

static void take_text(const char *text, const char *key, char *value, size_t size)
{
    const char *at = strstr(text, key);
    at = at ? at + strlen(key) : "";
    snprintf(value, size, "%.*s", (int)strcspn(at, "\n"), at);
}

static int64_t amount(const char *text, const char *key)
{
    int64_t value = jt_keyed_number(text, key);
    return value <= JT_VALUE_MAX ? value : JT_UNKNOWN;
}

static bool parse(const char *text, struct jt_report *report)
{
    *report = (struct jt_report){ .inode = jt_keyed_number(text, "inode="),
                                  .uid = amount(text, "uid="),
                                  .at = amount(text, "monotonic_ms="),
                                  .last = amount(text, "last=") > 0,
                                  .left_behind = amount(text, "left_behind=") > 0,
                                  .job = jt_sample_unknown(),
                                  .of_step = jt_sample_unknown() };
    take_text(text, "\njob=", report->raw_id, sizeof report->raw_id);
    take_text(text, "\ncgroup=", report->path, sizeof report->path);
    take_text(text, "\nstep=", report->step, sizeof report->step);
    report->job.of[JT_CPU_USED] = amount(text, "cpu_us=");
    report->job.of[JT_MEMORY_BOUND] = amount(text, "memory_peak=");
    report->job.of[JT_OOM_KILLS] = amount(text, "oom_kills=");
    report->of_step.of[JT_CPU_USED] = amount(text, "step_cpu_us=");
    report->of_step.of[JT_MEMORY_BOUND] = amount(text, "step_memory_peak=");
    report->of_step.of[JT_OOM_KILLS] = amount(text, "step_oom_kills=");
    jt_process_take_io(text, &report->of_step);
    return jt_text_after(text, "jobtally 1\n") && jt_text_ends_with(text, "\nend\n") &&
           jt_text_is_name(report->raw_id) && *report->path && (!*report->step || jt_text_is_name(report->step)) &&
           jt_known(report->inode) && jt_known(report->at) && report->at <= jt_monotonic_ms();
}

void jt_inbox_drain(const char *path, void (*take)(void *context, const struct jt_report *report), void *context)
{
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct jt_strings names = { 0 };
    jt_dir_list(dir, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        char text[4096];
        struct jt_report report;
        if (jt_hook_file_read(dir, names.items[i], text, sizeof text) && parse(text, &report))
            take(context, &report);
        else
            jt_log("ignoring %s/%s: it is not a whole report from root", path, names.items[i]);
        unlinkat(dir, names.items[i], 0);
    }
    jt_strings_free(&names);
    jt_close(dir);
}
