#include "collector/jobs/hook_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/process/proc.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/times.h"
#include "record/series.h"

#define NOTE_SUFFIX ".job"
enum { FILE_BYTES_MAX = 4096 };

bool jt_hook_file_read(int dir, const char *path, char *text, size_t size)
{
    struct stat status;
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool trusted = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   (status.st_uid == 0 || status.st_uid == geteuid());
    ssize_t length = trusted ? read(fd, text, size - 1) : -1;
    jt_close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

static char *note_path(const struct jt_settings *settings, const char *raw_id)
{
    return jt_format("%s/%s.%s" NOTE_SUFFIX, settings->text[JT_SET_HOOK_DIR], settings->text[JT_SET_HOST], raw_id);
}

static bool read_whole_note(const struct jt_settings *settings, const char *raw_id, char text[FILE_BYTES_MAX])
{
    jt_autofree char *path = note_path(settings, raw_id);
    return jt_hook_file_read(AT_FDCWD, path, text, FILE_BYTES_MAX) && jt_text_ends_with(text, "\nend\n");
}

static void take_label(const char *line, const char *key, char **field)
{
    const char *value = jt_text_after(line, key);
    if (value && *value && !*field && strlen(value) <= JT_NAME_MAX)
        *field = jt_text_utf8(value);
}

bool jt_note_read(const struct jt_settings *settings, const char *raw_id, struct jt_event *facts, char **gpus,
                  char **slurm_conf)
{
    char text[FILE_BYTES_MAX];
    if (!read_whole_note(settings, raw_id, text))
        return false;
    jt_auto(jt_strings) lines = { 0 };
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        if (!*gpus)
            *gpus = jt_strdup(jt_text_after(lines.items[i], "gpus="));
        if (!*slurm_conf)
            *slurm_conf = jt_strdup(jt_text_after(lines.items[i], "slurm_conf="));
        take_label(lines.items[i], "user=", &facts->user);
        take_label(lines.items[i], "account=", &facts->account);
        take_label(lines.items[i], "partition=", &facts->partition);
    }
    facts->uid = jt_or(facts->uid, jt_keyed_number(text, "uid="));
    if (jt_keyed_number(text, "cpus=") > 0)
        facts->cpus = jt_or(facts->cpus, jt_keyed_number(text, "cpus="));
    return true;
}

void jt_note_touch(const struct jt_settings *settings, const char *raw_id)
{
    jt_autofree char *path = note_path(settings, raw_id);
    if (utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW) == 0 || errno != EACCES)
        return;
    /* A collector that is not root cannot touch root's file, but can put its own copy in that place. */
    char text[FILE_BYTES_MAX];
    struct jt_error ignored;
    int dir = jt_dir_open(AT_FDCWD, settings->text[JT_SET_HOOK_DIR]);
    if (read_whole_note(settings, raw_id, text))
        jt_file_replace(dir, basename(path), text, strlen(text), false, &ignored);
    jt_close(dir);
}

void jt_notes_sweep(const struct jt_settings *settings)
{
    int dir = jt_dir_open(AT_FDCWD, settings->text[JT_SET_HOOK_DIR]);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(dir, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (jt_text_ends_with(names.items[i], NOTE_SUFFIX) &&
            fstatat(dir, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime * JT_SECOND < jt_now_ms() - 2 * JT_HOUR)
            unlinkat(dir, names.items[i], 0);
    }
    jt_close(dir);
}

char *jt_inbox_path(const char *hook_dir)
{
    jt_autofree char *host = jt_host_name();
    return jt_format("%s/%s.inbox", hook_dir, host);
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
    int dir = make_private(hook_dir, 0755, err);
    if (dir < 0)
        return NULL;
    close(dir);
    jt_autofree char *path = jt_inbox_path(hook_dir);
    dir = make_private(path, 0700, err);
    bool ready = dir >= 0 && jt_file_replace(dir, ".alive", "", 0, false, err) == 0;
    jt_close(dir);
    return ready ? jt_strdup(path) : NULL;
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

static bool parse(const char *text, struct jt_hook_report *report)
{
    *report = (struct jt_hook_report){ .inode = jt_keyed_number(text, "inode="),
                                       .uid = amount(text, "uid="),
                                       .at = amount(text, "monotonic_ms="),
                                       .last = amount(text, "last=") > 0,
                                       .left_behind = amount(text, "left_behind=") > 0,
                                       .job = jt_sample_unknown(),
                                       .of_step = jt_process_parse_io(text) };
    take_text(text, "\njob=", report->raw_id, sizeof report->raw_id);
    take_text(text, "\ncgroup=", report->path, sizeof report->path);
    take_text(text, "\nstep=", report->step, sizeof report->step);
    report->job.of[JT_CPU_USED] = amount(text, "cpu_us=");
    report->job.of[JT_MEMORY_BOUND] = amount(text, "memory_peak=");
    report->job.of[JT_OOM_KILLS] = amount(text, "oom_kills=");
    report->of_step.of[JT_CPU_USED] = amount(text, "step_cpu_us=");
    report->of_step.of[JT_MEMORY_BOUND] = amount(text, "step_memory_peak=");
    report->of_step.of[JT_OOM_KILLS] = amount(text, "step_oom_kills=");
    return jt_text_after(text, "jobtally 1\n") && jt_text_ends_with(text, "\nend\n") &&
           jt_text_is_name(report->raw_id) && *report->path && (!*report->step || jt_text_is_name(report->step)) &&
           jt_known(report->inode) && jt_known(report->at) && report->at <= jt_monotonic_ms();
}

void jt_inbox_drain(const char *path, void (*take)(void *context, const struct jt_hook_report *report),
                    void *context)
{
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    jt_auto(jt_strings) names = { 0 };
    jt_dir_list(dir, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        char text[FILE_BYTES_MAX];
        struct jt_hook_report report;
        if (jt_hook_file_read(dir, names.items[i], text, sizeof text) && parse(text, &report))
            take(context, &report);
        else
            jt_log("ignoring %s/%s: it is not a whole report from root", path, names.items[i]);
        unlinkat(dir, names.items[i], 0);
    }
    jt_close(dir);
}
