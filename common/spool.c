#include "common/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/identity.h"
#include "common/memory.h"
#include "common/times.h"

int jt_spool_add(int dir, const struct jt_buffer *records, struct jt_error *err)
{
    char *name = jt_format("%013" PRId64 "-%016" PRIx64 JT_SPOOL_SUFFIX, jt_now_ms(), jt_random());
    int result = jt_file_replace(dir, name, records->data, records->size, true, err);
    free(name);
    return result;
}

int jt_spool_list(int dir, struct jt_strings *names, struct jt_error *err)
{
    struct jt_strings all = { 0 };
    if (jt_dir_list(dir, ".", false, &all) < 0)
        return jt_fail_errno(err, "cannot list the spool");
    for (size_t i = 0; i < all.count; i++)
        if (jt_text_ends_with(all.items[i], JT_SPOOL_SUFFIX))
            jt_strings_push(names, jt_strdup(all.items[i]));
    jt_strings_free(&all);
    return 0;
}

int jt_spool_read(int dir, const char *name, struct jt_buffer *records, uid_t *owner, struct jt_error *err)
{
    struct stat status;
    int result = 0, fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        result = jt_fail_errno(err, "cannot open %s", name);
    else if (!S_ISREG(status.st_mode) || (size_t)status.st_size > JT_SPOOL_FILE_MAX)
        result = jt_fail(err, EINVAL, "%s is not a plain file of at most %zu MiB", name, JT_SPOOL_FILE_MAX >> 20);
    else if (jt_file_read_fd(fd, JT_SPOOL_FILE_MAX, records) < 0)
        result = jt_fail_errno(err, "cannot read %s", name);
    else
        *owner = status.st_uid;
    jt_close(fd);
    return result;
}

int jt_spool_remove(int dir, const char *name, struct jt_error *err)
{
    return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? jt_fail_errno(err, "cannot remove %s", name) : 0;
}
