#include "collector/jobs/prolog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/units.h"

#define SUFFIX ".job"

static char *path_of(const char *hook_dir, const struct jt_subject *subject)
{
    return jt_format("%s/%s.%s" SUFFIX, hook_dir, subject->host, subject->raw_id);
}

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

static void take_label(const char *line, const char *key, char **field)
{
    const char *value = jt_text_after(line, key);
    if (value && *value && !*field && strlen(value) <= JT_NAME_MAX)
        *field = jt_text_utf8(value);
}

bool jt_prolog_read(const char *hook_dir, const struct jt_subject *subject, struct jt_event *facts, char **gpus)
{
    char *path = path_of(hook_dir, subject), text[4096];
    jt_hook_file_read(AT_FDCWD, path, text, sizeof text);
    free(path);
    *gpus = NULL;
    if (!jt_text_ends_with(text, "\nend\n"))
        return false;
    struct jt_strings lines = { 0 };
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        if (!*gpus)
            *gpus = jt_strdup(jt_text_after(lines.items[i], "gpus="));
        take_label(lines.items[i], "user=", &facts->user);
        take_label(lines.items[i], "account=", &facts->account);
        take_label(lines.items[i], "partition=", &facts->partition);
    }
    facts->uid = jt_or(facts->uid, jt_keyed_number(text, "uid="));
    if (jt_keyed_number(text, "cpus=") > 0)
        facts->cpus = jt_or(facts->cpus, jt_keyed_number(text, "cpus="));
    jt_strings_free(&lines);
    return true;
}

void jt_prolog_keep(const char *hook_dir, const struct jt_subject *subject)
{
    char *path = path_of(hook_dir, subject), text[4096];
    /* A collector that is not root cannot date root's file, but can put its own copy in that place. */
    if (utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW) < 0 && errno == EACCES &&
        jt_hook_file_read(AT_FDCWD, path, text, sizeof text) && jt_text_ends_with(text, "\nend\n")) {
        struct jt_error tried_again_later;
        int dir = jt_dir_open(AT_FDCWD, hook_dir);
        jt_file_replace(dir, path + strlen(hook_dir) + 1, text, strlen(text), false, &tried_again_later);
        jt_close(dir);
    }
    free(path);
}

void jt_prolog_sweep(const char *hook_dir)
{
    int dir = jt_dir_open(AT_FDCWD, hook_dir);
    struct jt_strings names = { 0 };
    jt_dir_list(dir, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (jt_text_ends_with(names.items[i], SUFFIX) &&
            fstatat(dir, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime * JT_SECOND < jt_now_ms() - 2 * JT_HOUR)
            unlinkat(dir, names.items[i], 0);
    }
    jt_strings_free(&names);
    jt_close(dir);
}
