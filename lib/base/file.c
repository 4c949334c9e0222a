#include "lib/base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/number.h"

void jt_close(int fd)
{
    int saved = errno;
    if (fd >= 0)
        close(fd);
    errno = saved;
}

int jt_file_read_fd(int fd, size_t limit, struct jt_buffer *out)
{
    char block[16384];
    jt_buffer_add(out, "", 0);
    for (size_t total = 0;;) {
        ssize_t got = read(fd, block, sizeof block);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return (int)got;
        total += (size_t)got;
        if (total > limit) {
            errno = EFBIG;
            return -1;
        }
        jt_buffer_add(out, block, (size_t)got);
    }
}

int jt_file_read(int dir, const char *path, size_t limit, struct jt_buffer *out, struct jt_error *err)
{
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -1 : jt_file_read_fd(fd, limit, out);
    jt_close(fd);
    if (result < 0 && errno == EFBIG)
        return jt_fail(err, EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
    return result < 0 ? jt_fail_errno(err, "cannot read %s", path) : 0;
}

int jt_file_write_fd(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(fd, (const char *)data + done, size - done);
        if (put < 0 && errno != EINTR)
            return -1;
        done += put < 0 ? 0 : (size_t)put;
    }
    return 0;
}

int jt_file_replace(int dir, const char *name, const void *data, size_t size, bool durable, struct jt_error *err)
{
    jt_autofree char *draft = jt_format(".%s.part", name);
    unlinkat(dir, draft, 0); /* a leftover could belong to another user, or link to another file */
    int result = 0, fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0 || jt_file_write_fd(fd, data, size) < 0 || (durable && fsync(fd) < 0) ||
        renameat(dir, draft, dir, name) < 0) {
        result = jt_fail_errno(err, "cannot write %s", name);
        unlinkat(dir, draft, 0);
    } else if (durable) {
        fsync(dir); /* some network file systems refuse; the data is safe already */
    }
    jt_close(fd);
    return result;
}

/* A spare that belongs to another user, or links to another file, is replaced. */
static int open_spare(int dir, const char *spare)
{
    struct stat status;
    int fd = openat(dir, spare, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        return fd;
    jt_close(fd);
    unlinkat(dir, spare, 0);
    return openat(dir, spare, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
}

int jt_file_swap(int dir, const char *name, const void *data, size_t size, struct jt_error *err)
{
    jt_autofree char *spare = jt_format(".%s.spare", name);
    int result = 0, fd = open_spare(dir, spare);
    if (fd < 0 || jt_file_write_fd(fd, data, size) < 0 || ftruncate(fd, (off_t)size) < 0 ||
        (renameat2(dir, spare, dir, name, RENAME_EXCHANGE) < 0 && renameat(dir, spare, dir, name) < 0))
        result = jt_fail_errno(err, "cannot write %s", name);
    jt_close(fd);
    return result;
}

ssize_t jt_file_peek(int dir, const char *path, char *text, size_t size)
{
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    jt_close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return length;
}

bool jt_file_peek_again(int fd, char *text, size_t size)
{
    ssize_t length = fd < 0 ? -1 : pread(fd, text, size - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

static int64_t leading_number(const char *text)
{
    text += strspn(text, " \t");
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : JT_UNKNOWN;
}

int64_t jt_file_number(int dir, const char *path)
{
    char text[32] = "";
    jt_file_peek(dir, path, text, sizeof text);
    return leading_number(text);
}

int64_t jt_keyed_number(const char *text, const char *key)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key))
        if (at == text || at[-1] == '\n')
            return leading_number(at + strlen(key));
    return JT_UNKNOWN;
}

int jt_dir_open(int dir, const char *path)
{
    return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int jt_dir_make(const char *path, mode_t mode, struct jt_error *err)
{
    jt_autofree char *parent = jt_strdup(path);
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (slash[1])
            mkdir(parent, 0755); /* a failure that matters shows below */
        *slash = '/';
    }
    int fd = mkdir(path, mode) < 0 && errno != EEXIST ? -1 : jt_dir_open(AT_FDCWD, path);
    return fd < 0 ? jt_fail_errno(err, "cannot use the directory %s", path) : fd;
}

static bool is_directory(int dir, const struct dirent64 *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK)
        return entry->d_type == DT_DIR;
    return fstatat(dir, entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

/* This avoids readdir, whose three system calls and 32 KiB for each directory were a tenth of the collector's cost.
 */
int jt_dir_list_fd(int fd, bool only_directories, struct jt_strings *names)
{
    _Alignas(struct dirent64) char block[8192];
    ssize_t got;
    while ((got = syscall(SYS_getdents64, fd, block, sizeof block)) > 0) {
        for (const char *at = block; at < block + got;) {
            const struct dirent64 *entry = (const void *)at;
            if (entry->d_name[0] != '.' && (!only_directories || is_directory(fd, entry)))
                jt_strings_push(names, jt_strdup(entry->d_name));
            at += entry->d_reclen;
        }
    }
    jt_strings_sort_unique(names);
    return got < 0 && errno != ENOENT ? -1 : 0; /* a directory that was just removed is empty */
}

int jt_dir_list(int dir, const char *path, bool only_directories, struct jt_strings *names)
{
    int fd = jt_dir_open(dir, path);
    int result = fd < 0 ? -1 : jt_dir_list_fd(fd, only_directories, names);
    jt_close(fd);
    return result;
}
