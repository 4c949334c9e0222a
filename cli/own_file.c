#include "cli/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/db/open.h"
#include "record/observation.h"
#include "record/spool.h"

#define MARKER_SUFFIX ".open"
enum { TOKEN_DIGITS = 16 };

static int make_in_home(const char *home, const char *name, struct jt_error *err)
{
    char *path = jt_format("%s/%s", home, name);
    int fd = jt_dir_make(home, 0700, err);
    jt_close(fd);
    if (fd >= 0)
        fd = jt_dir_make(path, 0700, err);
    free(path);
    return fd;
}

/* Making the directory is what claims a number, also over NFS. The counter only says where to start looking, and
 * keeps numbers from coming back after old directories are removed. */
static char *claim_number(int runs)
{
    for (int64_t number = jt_min(jt_or(jt_file_number(runs, ".last"), 0), INT64_MAX / 2) + 1;; number++) {
        char *id = jt_format("%" PRId64, number);
        struct jt_error only_a_hint;
        if (mkdirat(runs, id, 0700) == 0) {
            jt_file_replace(runs, ".last", id, strlen(id), false, &only_a_hint);
            return id;
        }
        free(id);
        if (errno != EEXIST)
            return NULL;
    }
}

/* stem is HOST-TOKEN. */
static void name_files(struct jt_own_file *file, const char *stem)
{
    file->path = jt_format("%s/runs/%s/%s" JT_SPOOL_SUFFIX, file->home, file->id, stem);
    file->marker = jt_format("%s/spool/%s" MARKER_SUFFIX, file->home, stem);
}

int jt_own_file_open(struct jt_own_file *file, const struct jt_settings *settings, const char *id, uint64_t token,
                     struct jt_error *err)
{
    *file = (struct jt_own_file){ .home = jt_home(settings, err), .id = jt_strdup(id), .marker_fd = -1 };
    int runs = file->home ? make_in_home(file->home, "runs", err) : -1, result = runs < 0 ? -1 : 0;
    if (runs >= 0 && (id ? mkdirat(runs, id, 0700) < 0 && errno != EEXIST : !(file->id = claim_number(runs))))
        result = jt_fail_errno(err, "cannot write in %s/runs", file->home);
    jt_close(runs);
    if (!file->id)
        file->id = jt_strdup("0");
    if (result < 0)
        return -1;
    char *stem = jt_format("%s-%0*" PRIx64, settings->text[JT_SET_HOST], TOKEN_DIGITS, token);
    name_files(file, stem);
    free(stem);
    /* Empty until it is locked, so that nobody takes it for a dead wrapper's. Without locks it stays empty. */
    jt_close(make_in_home(file->home, "spool", err));
    file->marker_fd = open(file->marker, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->marker_fd >= 0 && flock(file->marker_fd, LOCK_EX) == 0)
        jt_file_write_fd(file->marker_fd, file->id, strlen(file->id));
    return 0;
}

int jt_own_file_add(struct jt_own_file *file, const struct jt_buffer *records, struct jt_error *err)
{
    jt_buffer_add(&file->records, records->data, records->size);
    if (!file->path)
        return 0;
    int fd = open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), result = 0;
    if (fd < 0 || jt_file_write_fd(fd, records->data, records->size) < 0) {
        result = jt_fail_errno(err, "cannot write %s", file->path);
        free(file->path);
        file->path = NULL;
    }
    jt_close(fd);
    return result;
}

int jt_own_file_spool(struct jt_own_file *file, struct jt_error *err)
{
    int spool = make_in_home(file->home, "spool", err);
    bool failed = spool < 0 || jt_spool_add(spool, &file->records, err) < 0;
    jt_close(spool);
    if (failed)
        return jt_wrap(err, "%s/spool", file->home);
    unlink(file->marker);
    return 0;
}

void jt_own_file_close(struct jt_own_file *file)
{
    if (file->marker && !file->records.size)
        unlink(file->marker);
    jt_close(file->marker_fd);
    free(file->id);
    free(file->path);
    free(file->marker);
    jt_buffer_free(&file->records);
}

static void end_and_spool(struct jt_own_file *file)
{
    struct jt_observations seen = { 0 };
    struct jt_buffer end = { 0 };
    struct jt_error err;
    if (jt_file_read(AT_FDCWD, file->path, JT_SPOOL_FILE_MAX, &file->records, &err) < 0)
        return; /* it died before its first record */
    jt_observations_add_all(&seen, file->records.data, file->records.size,
                            &err); /* a torn tail is set aside later */
    jt_observations_finish(&seen);
    for (size_t i = 0; i < seen.count; i++)
        jt_observation_write_end(&seen.items[i], &end);
    if (jt_own_file_add(file, &end, &err) < 0 || jt_own_file_spool(file, &err) < 0)
        jt_log_error(&err);
    jt_buffer_free(&end);
    jt_observations_free(&seen);
}

void jt_own_files_rescue(const struct jt_settings *settings)
{
    const char *home = settings->text[JT_SET_HOME], *host = settings->text[JT_SET_HOST];
    char *spool = jt_format("%s/spool", home ? home : "/dev/null");
    int dir = jt_dir_open(AT_FDCWD, spool);
    struct jt_strings names = { 0 };
    jt_dir_list(dir, ".", false, &names);
    for (size_t i = 0; i < names.count; i++) {
        /* Another host's lock may not be visible here. */
        char *name = names.items[i], id[JT_NAME_MAX + 1];
        const char *rest = jt_text_after(name, host);
        if (!rest || strlen(rest) != 1 + TOKEN_DIGITS + strlen(MARKER_SUFFIX) ||
            !jt_text_ends_with(name, MARKER_SUFFIX))
            continue;
        struct jt_own_file file = { .home = home, .marker_fd = -1 };
        if (jt_file_peek(dir, name, id, sizeof id) > 0 && jt_text_is_name(id) &&
            (file.marker_fd = openat(dir, name, O_RDWR | O_CLOEXEC)) >= 0 &&
            flock(file.marker_fd, LOCK_EX | LOCK_NB) == 0) {
            file.id = jt_strdup(id);
            name[strlen(name) - strlen(MARKER_SUFFIX)] = '\0';
            name_files(&file, name);
            end_and_spool(&file);
        }
        jt_own_file_close(&file);
    }
    jt_strings_free(&names);
    jt_close(dir);
    free(spool);
}
