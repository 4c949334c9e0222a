#include "record/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/file.h"
#include "lib/base/identity.h"
#include "lib/base/memory.h"
#include "lib/base/number.h"
#include "lib/base/times.h"

int jt_spool_add(int dir, const struct jt_buffer *records, struct jt_error *err)
{
    jt_autofree char *name = jt_format("%013" PRId64 "-%016" PRIx64 JT_SPOOL_SUFFIX, jt_now_ms(), jt_random());
    return jt_file_replace(dir, name, records->data, records->size, true, err);
}

int jt_spool_list(int dir, struct jt_strings *names, struct jt_error *err)
{
    jt_auto(jt_strings) all = { 0 };
    if (jt_dir_list(dir, ".", false, &all) < 0)
        return jt_fail_errno(err, "cannot list the spool");
    for (size_t i = 0; i < all.count; i++)
        if (jt_text_ends_with(all.items[i], JT_SPOOL_SUFFIX))
            jt_strings_push(names, jt_strdup(all.items[i]));
    return 0;
}

static int check_status(const char *name, const struct stat *status, struct jt_error *err)
{
    if (!S_ISREG(status->st_mode) || (size_t)status->st_size > JT_SPOOL_FILE_MAX)
        return jt_fail(err, EINVAL, "%s is not a plain file of at most %zu MiB", name, JT_SPOOL_FILE_MAX >> 20);
    return 0;
}

int jt_spool_stat(int dir, const char *name, struct stat *status, struct jt_error *err)
{
    if (fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return jt_fail_errno(err, "cannot open %s", name);
    return check_status(name, status, err);
}

/* Returns -1 with errno. */
static int read_range(int fd, size_t offset, size_t end, struct jt_buffer *bytes)
{
    char block[65536];
    while (offset < end) {
        size_t wanted = end - offset < sizeof block ? end - offset : sizeof block;
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, wanted, (off_t)offset));
        if (got <= 0)
            return (int)got;
        jt_buffer_add(bytes, block, (size_t)got);
        offset += (size_t)got;
    }
    return 0;
}

int jt_spool_read_part(int dir, const char *name, size_t offset, size_t most, struct jt_buffer *bytes,
                       struct stat *status, struct jt_error *err)
{
    int result = 0;
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0)
        result = jt_fail_errno(err, "cannot open %s", name);
    else if (check_status(name, status, err) < 0)
        result = -1;
    else if (read_range(fd, offset, (size_t)jt_min(status->st_size, (int64_t)(offset + most)), bytes) < 0)
        result = jt_fail_errno(err, "cannot read %s", name);
    jt_close(fd);
    return result;
}

int jt_spool_read(int dir, const char *name, struct jt_buffer *records, uid_t *owner, struct jt_error *err)
{
    struct stat status;
    if (jt_spool_read_part(dir, name, 0, JT_SPOOL_FILE_MAX, records, &status, err) < 0)
        return -1;
    *owner = status.st_uid;
    return 0;
}

int jt_spool_read_own(int dir, const char *name, struct jt_buffer *records, struct jt_error *err)
{
    size_t before = records->size;
    uid_t owner = 0;
    int result = jt_spool_read(dir, name, records, &owner, err);
    if (result == 0 && owner != 0 && owner != geteuid()) {
        jt_fail(err, EPERM, "%s in the spool belongs to uid %u, who cannot speak for this node", name, owner);
        result = jt_hint(err, "Remove it, and let only the collector's account write to this spool.");
    }
    if (result < 0)
        records->size = before;
    return result;
}

int64_t jt_spool_on_disk(int64_t size)
{
    enum { BLOCK = 4096 };
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

int64_t jt_spool_size(int dir)
{
    jt_auto(jt_strings) names = { 0 };
    struct jt_error ignored; /* the next write reports it */
    int64_t bytes = 0;
    jt_spool_list(dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(dir, names.items[i], &status, 0) == 0)
            bytes += jt_spool_on_disk(status.st_size);
    }
    return bytes;
}

static int is_unfinished(const struct dirent *entry)
{
    return entry->d_name[0] == '.' && jt_text_ends_with(entry->d_name, JT_SPOOL_SUFFIX ".part");
}

void jt_spool_sweep(int dir)
{
    struct dirent **unfinished = NULL;
    for (int i = scandirat(dir, ".", &unfinished, is_unfinished, NULL); i-- > 0; free(unfinished[i])) {
        struct stat status;
        if (fstatat(dir, unfinished[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime < (jt_now_ms() - JT_HOUR) / JT_SECOND)
            unlinkat(dir, unfinished[i]->d_name, 0);
    }
    free(unfinished);
}

int jt_spool_remove(int dir, const char *name, struct jt_error *err)
{
    if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
        return jt_fail_errno(err, "cannot remove %s", name);
    return 0;
}
