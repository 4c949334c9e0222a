#include "collector/prolog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/number.h"
#include "common/units.h"

#define SUFFIX ".job"

static char *path_of(const char *hook_dir, const struct jt_subject *subject)
{
    return jt_format("%s/%s.%s" SUFFIX, hook_dir, subject->host, subject->raw_id);
}

static void take(const char *line, const char *key, char **field)
{
    const char *value = jt_text_after(line, key);
    if (value && *value && !*field)
        *field = jt_text_utf8(value);
}

char *jt_prolog_read(const char *hook_dir, const struct jt_subject *subject, struct jt_event *facts)
{
    char *path = path_of(hook_dir, subject), text[4096], *gpus = NULL, *uid = NULL;
    jt_file_peek(AT_FDCWD, path, text, sizeof text);
    free(path);
    if (!jt_text_ends_with(text, "\nend\n"))
        return NULL;
    struct jt_strings lines = { 0 };
    jt_strings_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        take(lines.items[i], "gpus=", &gpus);
        take(lines.items[i], "uid=", &uid);
        take(lines.items[i], "user=", &facts->user);
        take(lines.items[i], "account=", &facts->account);
        take(lines.items[i], "partition=", &facts->partition);
    }
    if (uid)
        facts->uid = jt_or(facts->uid, jt_parse_count(uid));
    free(uid);
    jt_strings_free(&lines);
    return gpus ? gpus : jt_strdup("");
}

void jt_prolog_keep(const char *hook_dir, const struct jt_subject *subject)
{
    char *path = path_of(hook_dir, subject);
    utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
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
            status.st_mtime * JT_SECOND < jt_now_ms() - JT_DAY)
            unlinkat(dir, names.items[i], 0);
    }
    jt_strings_free(&names);
    jt_close(dir);
}
